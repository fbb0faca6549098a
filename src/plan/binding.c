#include "plan/binding.h"

#include "base/text.h"
#include "plan/split.h"

#include <stdlib.h>

/* How near a core is to a rank's devices. */
enum nearness { FAR, SAME_NUMA, BESIDE };

struct host {
    const struct job *job;
    const struct hardware *hardware;
    size_t rank_count;
    size_t core_count;
    uint8_t *nearness; /* core_count per rank */
    struct numbers *cores;
};

static void add_span(struct numbers *cores, struct span span)
{
    for (size_t i = 0; i < span.count; i++)
        numbers_add(cores, (uint32_t)(span.first + i));
}

static void bind_along_borders(const struct host *host)
{
    struct span *spans = mem_array(host->rank_count, sizeof *spans);
    uint32_t per_socket = host->job->ranks_per_socket;
    if (!per_socket || !split_per_socket(host->hardware, host->rank_count, per_socket, spans))
        split_cores(host->hardware, (struct span){0, host->core_count}, host->rank_count, spans);
    size_t wanted = host->job->cpus_per_rank;
    bool fits = true;
    for (size_t rank = 0; rank < host->rank_count; rank++)
        fits = fits && spans[rank].count >= wanted;
    /* A stated count comes before the borders. */
    for (size_t rank = 0; rank < host->rank_count; rank++)
        add_span(&host->cores[rank], (struct span){fits ? spans[rank].first : rank * wanted,
                                                   wanted ? wanted : spans[rank].count});
    free(spans);
}

static void mark_device(const struct hardware *hardware, const struct device *device,
                        uint8_t *nearness)
{
    const struct locality *place = &device->locality;
    for (size_t core = 0; core < hardware->core_count; core++) {
        if (core >= place->first_core && core - place->first_core < place->core_count)
            nearness[core] = BESIDE;
        else if (hardware->cores[core].numa == place->numa && nearness[core] == FAR)
            nearness[core] = SAME_NUMA;
    }
}

static uint8_t *nearness_of(const struct host *host, size_t rank)
{
    return host->nearness + (rank * host->core_count);
}

static size_t count_beside(const struct host *host, size_t rank)
{
    size_t count = 0;
    for (size_t core = 0; core < host->core_count; core++)
        count += nearness_of(host, rank)[core] == BESIDE;
    return count;
}

static void mark_devices(const struct host *host, const struct job_devices *devices)
{
    size_t each = devices_per_rank(host->job);
    for (size_t rank = 0; rank < host->rank_count; rank++) {
        uint8_t *nearness = nearness_of(host, rank);
        for (size_t i = rank * each; i < (rank + 1) * each; i++)
            if (devices->items[i].device)
                mark_device(host->hardware, devices->items[i].device, nearness);
        /* Where the very nearest cores are not allowed, the rest of their node is the local choice.
         */
        if (count_beside(host, rank) == 0)
            for (size_t core = 0; core < host->core_count; core++)
                nearness[core] = nearness[core] == SAME_NUMA ? BESIDE : FAR;
    }
}

static void bind_near(const struct host *host)
{
    for (size_t rank = 0; rank < host->rank_count; rank++)
        for (uint32_t core = 0; core < host->core_count; core++)
            if (nearness_of(host, rank)[core] != FAR)
                numbers_add(&host->cores[rank], core);
}

/* Each core counts equally towards the ranks that it is beside. If that leaves some rank without
 * one, all make do with an even share of the host. */
static void work_out_shares(const struct host *host, size_t *shares)
{
    double *sums = mem_array(host->rank_count, sizeof *sums);
    for (size_t core = 0; core < host->core_count; core++) {
        size_t rivals = 0;
        for (size_t rank = 0; rank < host->rank_count; rank++)
            rivals += nearness_of(host, rank)[core] == BESIDE;
        for (size_t rank = 0; rank < host->rank_count; rank++)
            if (nearness_of(host, rank)[core] == BESIDE)
                sums[rank] += 1.0 / (double)rivals;
    }
    bool crowded = false;
    for (size_t rank = 0; rank < host->rank_count; rank++) {
        shares[rank] = (size_t)(sums[rank] + 1e-6);
        crowded = crowded || shares[rank] == 0;
    }
    size_t even = host->core_count / max_size(host->rank_count, 1);
    for (size_t rank = 0; rank < host->rank_count; rank++) {
        if (host->job->cpus_per_rank)
            shares[rank] = host->job->cpus_per_rank;
        else if (crowded)
            shares[rank] = sums[rank] > 0 ? min_size(max_size(shares[rank], 1), even) : even;
    }
    free(sums);
}

static int compare_sizes(const void *a, const void *b, void *sizes)
{
    size_t first = *(const size_t *)a;
    size_t second = *(const size_t *)b;
    const size_t *size = sizes;
    if (size[first] != size[second])
        return size[first] < size[second] ? -1 : 1;
    return (first > second) - (first < second);
}

/* Those with the fewest cores to choose from choose first. The caller frees it. */
static size_t *order_by_choice(const struct host *host)
{
    size_t *order = mem_array(host->rank_count, sizeof *order);
    size_t *choices = mem_array(host->rank_count, sizeof *choices);
    for (size_t rank = 0; rank < host->rank_count; rank++) {
        order[rank] = rank;
        choices[rank] = count_beside(host, rank);
    }
    qsort_r(order, host->rank_count, sizeof *order, compare_sizes, choices);
    free(choices);
    return order;
}

static void bind_beside_devices(const struct host *host)
{
    size_t *shares = mem_array(host->rank_count, sizeof *shares);
    size_t *order = order_by_choice(host);
    bool *taken = mem_array(host->core_count, sizeof *taken);
    work_out_shares(host, shares);
    for (int nearness = BESIDE; nearness >= FAR; nearness--) {
        for (size_t i = 0; i < host->rank_count; i++) {
            struct numbers *own = &host->cores[order[i]];
            for (uint32_t core = 0; core < host->core_count && own->count < shares[order[i]];
                 core++) {
                if (!taken[core] && nearness_of(host, order[i])[core] == nearness) {
                    taken[core] = true;
                    numbers_add(own, core);
                }
            }
        }
    }
    free(taken);
    free(order);
    free(shares);
}

static void bind_shared(const struct host *host)
{
    size_t *load = mem_array(host->core_count, sizeof *load);
    for (size_t rank = 0; rank < host->rank_count; rank++) {
        const uint8_t *nearness = nearness_of(host, rank);
        uint32_t best = 0;
        for (uint32_t core = 1; core < host->core_count; core++)
            if (nearness[core] != nearness[best] ? nearness[core] > nearness[best]
                                                 : load[core] < load[best])
                best = core;
        load[best]++;
        numbers_add(&host->cores[rank], best);
    }
    free(load);
}

static enum binding choose(const struct host *host, bool has_devices)
{
    bool crowded = host->rank_count > host->core_count;
    if (host->job->cpus_per_rank || text_equal(host->job->bind, "cores"))
        return crowded ? BINDING_SHARED : BINDING_OWN;
    if (text_equal(host->job->bind, "none") || host->rank_count == 1)
        return BINDING_NONE;
    if (has_devices)
        return BINDING_NEAR;
    return crowded ? BINDING_NONE : BINDING_OWN;
}

int binding_plan(const struct job *job, const struct hardware *hardware,
                 const struct job_devices *devices, uint32_t rank_count, enum binding *binding,
                 struct numbers *cores, struct error *err)
{
    size_t needed = (size_t)rank_count * job->cpus_per_rank;
    if (needed > hardware->core_count)
        return fail(err,
                    "--cpus-per-rank %u for %u rank%s needs %zu physical cores, but the job may "
                    "use %zu; lower it, or use fewer ranks",
                    job->cpus_per_rank, rank_count, text_plural(rank_count), needed,
                    hardware->core_count);
    struct host host = {job, hardware, rank_count, hardware->core_count, NULL, cores};
    bool has_devices = devices->kind != DEVICE_NONE;
    *binding = choose(&host, has_devices);
    if (*binding == BINDING_NONE)
        return 0;
    host.nearness = mem_array(host.rank_count * host.core_count, 1);
    if (has_devices)
        mark_devices(&host, devices);
    if (*binding == BINDING_NEAR)
        bind_near(&host);
    else if (*binding == BINDING_SHARED)
        bind_shared(&host);
    else if (has_devices)
        bind_beside_devices(&host);
    else
        bind_along_borders(&host);
    free(host.nearness);
    return 0;
}
