#include "plan/share.h"

#include "base/text.h"

#include <stdlib.h>

/* The cores that one rank is still to get. */
struct core_request {
    struct role_demand *demand;
    uint32_t local_rank;
    size_t wanted;
};

static int count_shares(const struct hardware *hardware, const struct role_demand *demands,
                        size_t count, size_t *shares, struct error *err)
{
    size_t least = 0;
    size_t open_ranks = 0;
    for (size_t i = 0; i < count; i++) {
        size_t stated = (size_t)demands[i].job->cpus_per_rank * demands[i].rank_count;
        shares[i] = max_size(stated, 1);
        least += shares[i];
        open_ranks += stated ? 0 : demands[i].rank_count;
    }
    if (least > hardware->core_count)
        return fail(err,
                    "its %zu roles need %zu cores, to have their own, and it has %zu; lower "
                    "cpus-per-rank, or let a role share with bind: none",
                    count, least, hardware->core_count);
    /* Each further core goes to the role that has the fewest for each of its ranks. */
    for (size_t left = open_ranks ? hardware->core_count - least : 0; left; left--) {
        size_t poorest = count;
        for (size_t i = 0; i < count; i++)
            if (!demands[i].job->cpus_per_rank &&
                (poorest == count ||
                 shares[i] * demands[poorest].rank_count < shares[poorest] * demands[i].rank_count))
                poorest = i;
        shares[poorest]++;
    }
    return 0;
}

static uint32_t nth_socket(const struct hardware *hardware, size_t wanted)
{
    size_t core = 0;
    for (size_t i = 1; i < hardware->core_count && wanted; i++) {
        if (hardware->cores[i].package != hardware->cores[core].package) {
            core = i;
            wanted--;
        }
    }
    return hardware->cores[core].package;
}

static enum nearness nearness_of(const struct hardware *hardware,
                                 const struct core_request *request, size_t core)
{
    const struct job *job = request->demand->job;
    const struct job_devices *devices = request->demand->devices;
    const struct device *device =
        devices->count ? devices->items[request->local_rank * devices_per_rank(job)].device : NULL;
    if (device)
        return hardware_nearness(hardware, &device->locality, core);
    bool is_on_its_socket = job->ranks_per_socket &&
                            hardware->cores[core].package ==
                                nth_socket(hardware, request->local_rank / job->ranks_per_socket);
    return is_on_its_socket ? SAME_SOCKET : FAR;
}

static void grant(const struct hardware *hardware, struct core_request *request,
                  enum nearness least, bool *is_taken)
{
    for (size_t core = 0; core < hardware->core_count && request->wanted; core++) {
        if (!is_taken[core] && nearness_of(hardware, request, core) >= least) {
            is_taken[core] = true;
            request->wanted--;
            numbers_add(&request->demand->cores, (uint32_t)core);
        }
    }
}

int share_divide(const struct hardware *hardware, struct role_demand *demands, size_t count,
                 struct error *err)
{
    size_t *shares = mem_array(count, sizeof *shares);
    int result = count_shares(hardware, demands, count, shares, err);
    struct core_request *requests = NULL;
    size_t core_request_count = 0;
    for (size_t i = 0; i < count && result == 0; i++) {
        for (uint32_t rank = 0, ranks = demands[i].rank_count; rank < ranks; rank++) {
            requests = mem_grow(requests, core_request_count, sizeof *requests);
            requests[core_request_count++] = (struct core_request){
                &demands[i], rank, (shares[i] / ranks) + (rank < shares[i] % ranks)};
        }
    }
    /* No rank looks further afield before all have had what is nearer to them. */
    bool *is_taken = mem_array(hardware->core_count, sizeof *is_taken);
    for (int least = BESIDE; least >= FAR; least--)
        for (size_t i = 0; i < core_request_count; i++)
            grant(hardware, &requests[i], (enum nearness)least, is_taken);
    for (size_t i = 0; i < count; i++)
        numbers_sort(&demands[i].cores);
    free(is_taken);
    free(requests);
    free(shares);
    return result;
}

static void narrow(struct locality *locality, const struct numbers *cores)
{
    uint32_t before = 0;
    uint32_t within = 0;
    for (size_t i = 0; i < cores->count; i++) {
        before += cores->items[i] < locality->first_core;
        within += cores->items[i] >= locality->first_core &&
                  cores->items[i] < locality->first_core + locality->core_count;
    }
    locality->first_core = before;
    locality->core_count = within;
}

static void *copy_array(const void *items, size_t count, size_t size)
{
    void *copy = mem_array(count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

struct hardware share_carve(const struct hardware *whole, const struct numbers *cores)
{
    struct hardware share = *whole;
    share.cores = copy_array(whole->cores, whole->core_count, sizeof *whole->cores);
    share.devices = copy_array(whole->devices, whole->device_count, sizeof *whole->devices);
    share.cards = copy_array(whole->cards, whole->card_count, sizeof *whole->cards);
    if (cores->count == 0)
        return share;
    share.is_role_share = true;
    share.core_count = cores->count;
    for (size_t i = 0; i < cores->count; i++)
        share.cores[i] = whole->cores[cores->items[i]];
    for (size_t i = 0; i < share.device_count; i++)
        narrow(&share.devices[i].locality, cores);
    for (size_t i = 0; i < share.card_count; i++)
        narrow(&share.cards[i].locality, cores);
    return share;
}

void share_free(struct hardware *share)
{
    free(share->cores);
    free(share->devices);
    free(share->cards);
}
