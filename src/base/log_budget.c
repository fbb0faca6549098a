#include "base/log_budget.h"

#include "base/mem.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    PARTS_OF_ROOM = 4,
    MEASUREMENTS_WHILE_FILLING = 16,
    LEAST_GUARANTEED_SIZE = 256,
    MINOR_PARTS = 16,
    MOST_GUARANTEED_SIZE = 64 << 10,
    /* Smaller logs are not what has used up a quota. */
    WORTH_GIVING_BACK = 256 << 10,
};
#define MEASURING_INTERVAL SECOND
/* After this time the quota is forgotten, because the user may have made room. */
#define QUOTA_MEMORY HOUR

struct disk {
    dev_t device;
    uint64_t used;
    uint64_t allowance;
    uint64_t used_when_measured;
    millis next_measurement;
    uint64_t quota_allowance;
    millis quota_until;
    bool is_at_quota;
    unsigned quota_hits;
};

struct log_budget {
    pthread_mutex_t lock;
    size_t holders;
    uint64_t limit;
    uint64_t used;
    size_t logs_expected;
    size_t logs_begun;
    struct disk *disks;
    size_t disk_count;
};

struct log_budget *log_budget_create(uint64_t limit)
{
    struct log_budget *budget = mem_array(1, sizeof *budget);
    pthread_mutex_init(&budget->lock, NULL);
    budget->holders = 1;
    budget->limit = limit ? limit : UINT64_MAX;
    return budget;
}

struct log_budget *log_budget_hold(struct log_budget *budget)
{
    budget->holders++;
    return budget;
}

void log_budget_release(struct log_budget *budget)
{
    if (!budget || --budget->holders)
        return;
    free(budget->disks);
    free(budget);
}

void log_budget_expect(struct log_budget *budget, size_t more_logs)
{
    pthread_mutex_lock(&budget->lock);
    budget->logs_expected += more_logs;
    pthread_mutex_unlock(&budget->lock);
}

/* The caller unlocks the budget. */
static struct disk *lock_disk(struct log_budget *budget, dev_t device)
{
    pthread_mutex_lock(&budget->lock);
    for (size_t i = 0; i < budget->disk_count; i++)
        if (budget->disks[i].device == device)
            return &budget->disks[i];
    budget->disks = mem_grow(budget->disks, budget->disk_count, sizeof *budget->disks);
    budget->disks[budget->disk_count].device = device;
    return &budget->disks[budget->disk_count++];
}

bool log_budget_needs_measuring(struct log_budget *budget, dev_t device, millis now)
{
    const struct disk *disk = lock_disk(budget, device);
    bool needs =
        now >= disk->next_measurement ||
        disk->used > disk->used_when_measured + (disk->allowance / MEASUREMENTS_WHILE_FILLING);
    pthread_mutex_unlock(&budget->lock);
    return needs;
}

void log_budget_note_room(struct log_budget *budget, dev_t device, uint64_t free_bytes, millis now)
{
    struct disk *disk = lock_disk(budget, device);
    disk->allowance = (free_bytes / PARTS_OF_ROOM) + (disk->used / PARTS_OF_ROOM);
    disk->used_when_measured = disk->used;
    disk->next_measurement = now + MEASURING_INTERVAL;
    disk->is_at_quota = now < disk->quota_until;
    pthread_mutex_unlock(&budget->lock);
}

void log_budget_note_quota(struct log_budget *budget, dev_t device, millis now)
{
    struct disk *disk = lock_disk(budget, device);
    if (!disk->is_at_quota && disk->used > WORTH_GIVING_BACK) {
        disk->is_at_quota = true;
        disk->quota_allowance = disk->used / PARTS_OF_ROOM;
        disk->quota_until = now + QUOTA_MEMORY;
        disk->quota_hits++;
    }
    pthread_mutex_unlock(&budget->lock);
}

static uint64_t subtract_to_zero(uint64_t amount, uint64_t taken)
{
    return amount - min_size(amount, taken);
}

static void resize(struct log_budget *budget, struct disk *disk, struct log_share *share,
                   uint64_t size)
{
    budget->used += size - share->size;
    disk->used += size - share->size;
    share->size = size;
}

/* The guaranteed sizes together are at most half of what the logs may have. */
static uint64_t choose_guaranteed_size(const struct log_budget *budget, uint64_t allowance)
{
    uint64_t even = allowance / 2 / max_size(budget->logs_expected, 1);
    return max_size(min_size(even, MOST_GUARANTEED_SIZE), LEAST_GUARANTEED_SIZE);
}

int log_budget_claim(struct log_budget *budget, struct log_share *share, uint64_t wanted)
{
    struct disk *disk = lock_disk(budget, share->device);
    bool quota_counts = disk->is_at_quota && disk->quota_allowance < disk->allowance;
    uint64_t allowance = quota_counts ? disk->quota_allowance : disk->allowance;
    uint64_t guaranteed_size = choose_guaranteed_size(budget, min_size(allowance, budget->limit));
    if (!share->guaranteed_size) {
        share->guaranteed_size = share->is_minor ? guaranteed_size / MINOR_PARTS : guaranteed_size;
        budget->logs_begun += !share->is_minor;
        resize(budget, disk, share, share->guaranteed_size);
    }
    if (share->quota_hits != disk->quota_hits && disk->is_at_quota)
        resize(
            budget, disk, share,
            max_size(share->size / PARTS_OF_ROOM, min_size(share->size, share->guaranteed_size)));
    share->quota_hits = disk->quota_hits;

    uint64_t promised =
        subtract_to_zero(budget->logs_expected, budget->logs_begun) * guaranteed_size;
    uint64_t by_limit = subtract_to_zero(budget->limit, budget->used + promised);
    uint64_t by_disk = subtract_to_zero(allowance, disk->used + promised);
    resize(budget, disk, share,
           share->size +
               min_size(subtract_to_zero(wanted, share->size), min_size(by_limit, by_disk)));
    pthread_mutex_unlock(&budget->lock);
    if (share->size >= wanted)
        return 0;
    if (by_limit <= by_disk)
        return LOG_AT_LIMIT;
    return quota_counts ? EDQUOT : LOG_AT_DISK_SHARE;
}

void log_budget_give_back(struct log_budget *budget, struct log_share *share, uint64_t size_kept)
{
    struct disk *disk = lock_disk(budget, share->device);
    resize(budget, disk, share, min_size(share->size, max_size(size_kept, share->guaranteed_size)));
    pthread_mutex_unlock(&budget->lock);
}
