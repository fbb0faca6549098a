/* How large each of a run's logs may grow. There is no I/O here. Only the main thread creates,
 * holds and releases a budget. Any thread may call the other functions.
 *
 * Together the logs keep within --log-limit, and within a quarter of the room that their disk would
 * have without them. The rest of that room is for the job's checkpoints. Each log has a small
 * guaranteed size, so that a quiet rank's traceback finds room beside a rank that prints without
 * end. */
#pragma once

#include "base/duration.h"

#include <stddef.h>
#include <sys/types.h>

/* Why a log may not grow. The values are negative, so that they can share a variable with an
 * errno. */
enum { LOG_AT_LIMIT = -1, LOG_AT_DISK_SHARE = -2 };

struct log_budget;

/* One log's part of the budget. The owner sets the first two fields, and zeroes the others. */
struct log_share {
    dev_t device;
    bool is_minor;            /* not counted by log_budget_expect, and guaranteed far less */
    uint64_t size;            /* that the log may have */
    uint64_t guaranteed_size; /* 0 until the first claim */
    unsigned quota_hits;
};

/* With a limit of 0, only the disks count. */
struct log_budget *log_budget_create(uint64_t limit);
/* The budget is freed when its creator and each holder have released it. */
struct log_budget *log_budget_hold(struct log_budget *budget);
void log_budget_release(struct log_budget *budget);
void log_budget_expect(struct log_budget *budget, size_t more_logs);

bool log_budget_needs_measuring(struct log_budget *budget, dev_t device, millis now);
void log_budget_note_room(struct log_budget *budget, dev_t device, uint64_t free_bytes, millis now);
/* Called after EDQUOT, as a quota cannot be measured beforehand. The logs then shrink to a quarter
 * of their size. */
void log_budget_note_quota(struct log_budget *budget, dev_t device, millis now);

/* Enlarges the share towards `wanted`, or shrinks it after a quota was hit. Returns 0 if the share
 * is as large as wanted, or else why not. */
int log_budget_claim(struct log_budget *budget, struct log_share *share, uint64_t wanted);
/* Gives back room that was claimed and could not be written. */
void log_budget_give_back(struct log_budget *budget, struct log_share *share, uint64_t size_kept);
