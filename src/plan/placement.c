#include "plan/placement.h"

#include "base/env.h"
#include "plan/assignment.h"

#include <stdlib.h>

/* Enough for an accelerator job's own arithmetic on the CPU. The rest is for its data loaders. */
enum { FEW_THREADS = 4 };

/* OMP_NUM_THREADS may be a list of nesting levels; the first is the rank's own. */
static uint32_t read_threads(const struct strv *variables)
{
    const char *stated = env_get(variables, "OMP_NUM_THREADS");
    unsigned long threads = stated ? strtoul(stated, NULL, 10) : 0;
    return threads <= UINT16_MAX ? (uint32_t)threads : 0;
}

static uint32_t stated_threads(const struct job *job, const struct host_facts *facts,
                               const char **source)
{
    if (job->threads && !read_threads(&job->env)) {
        *source = "--threads";
        return job->threads;
    }
    *source = "your OMP_NUM_THREADS";
    return read_threads(&facts->variables);
}

static size_t cores_to_itself(const struct hardware *hardware, const struct host_plan *host,
                              const struct rank_plan *rank)
{
    size_t even = hardware->core_count / max_size(host->rank_count, 1);
    if (host->binding == BINDING_OWN)
        return rank->cores.count;
    return rank->cores.count ? min_size(even, rank->cores.count) : even;
}

static void plan_threads(const struct job *job, const struct host_facts *facts,
                         struct host_plan *host, struct rank_plan *rank)
{
    rank->threads = stated_threads(job, facts, &host->threads_source);
    if (rank->threads)
        return;
    size_t threads = cores_to_itself(&facts->hardware, host, rank);
    host->threads_source =
        host->binding == BINDING_OWN ? "one per core" : "an even share of the cores";
    if (host->devices.kind != DEVICE_NONE && host->binding != BINDING_OWN) {
        threads = min_size(threads / 2, FEW_THREADS);
        host->threads_source = "few, to leave room for data loaders";
    }
    size_t quota = facts->hardware.cpu_quota;
    if (quota && quota < threads * host->rank_count) {
        threads = quota / max_size(host->rank_count, 1);
        host->threads_source = facts->hardware.is_shared ? "a share of the job's part of the host"
                                                         : "a share of the cgroup's CPU quota";
    }
    rank->threads = (uint32_t)max_size(threads, 1);
}

/* Ranks take turns among cards that are equally near. */
static const char *card_for_cores(const struct hardware *hardware, const struct rank_plan *rank)
{
    struct numbers nearest = {0};
    enum nearness best = FAR;
    for (uint32_t i = 0; i < hardware->card_count; i++) {
        enum nearness nearness =
            rank->cores.count
                ? hardware_nearness(hardware, &hardware->cards[i].locality, rank->cores.items[0])
                : FAR;
        if (nearness > best)
            nearest.count = 0;
        if (nearness >= best) {
            best = nearness;
            numbers_add(&nearest, i);
        }
    }
    const char *name = nearest.count
                           ? hardware->cards[nearest.items[rank->local_rank % nearest.count]].name
                           : NULL;
    numbers_free(&nearest);
    return name;
}

static const char *plan_card(const struct job *job, const struct hardware *hardware,
                             const struct host_plan *host, const struct rank_plan *rank)
{
    const struct device *device =
        host->devices.count
            ? host->devices.items[(size_t)rank->local_rank * devices_per_rank(job)].device
            : NULL;
    if (device && device->nearest_cards.count)
        return device->nearest_cards.items[rank->local_rank % device->nearest_cards.count];
    return card_for_cores(hardware, rank);
}

int placement_plan(const struct job *job, const struct host_facts *facts, struct host_plan *host,
                   struct rank_plan *ranks, struct error *err)
{
    const struct hardware *hardware = &facts->hardware;
    struct numbers *cores = mem_array(host->rank_count, sizeof *cores);
    int result = devices_assign(job, hardware, host->rank_count, &host->devices, err);
    if (result == 0)
        result = binding_plan(job, hardware, &host->devices, host->rank_count, &host->binding,
                              cores, err);
    if (hardware->is_role_share && host->binding == BINDING_NONE)
        host->binding = BINDING_ROLE;
    for (uint32_t local = 0; local < host->rank_count && result == 0; local++) {
        ranks[local].local_rank = local;
        ranks[local].cores = cores[local];
        for (uint32_t core = 0;
             hardware->is_role_share && cores[local].count == 0 && core < hardware->core_count;
             core++)
            numbers_add(&ranks[local].cores, core);
        plan_threads(job, facts, host, &ranks[local]);
        ranks[local].card = plan_card(job, hardware, host, &ranks[local]);
    }
    free(cores);
    return result;
}

void placement_list_cpus(const struct hardware *hardware, const struct rank_plan *rank,
                         struct numbers *cpus, struct numbers *numa_nodes)
{
    size_t count = rank->cores.count ? rank->cores.count : hardware->core_count;
    /* All first hardware threads, then all second ones. On most machines that is already the order
     * of their numbers. */
    for (size_t sibling = 0, added = 1; cpus && added; sibling++) {
        added = 0;
        for (size_t i = 0; i < count; i++) {
            const struct numbers *own =
                &hardware->cores[rank->cores.count ? rank->cores.items[i] : i].cpus;
            if (sibling < own->count && ++added)
                numbers_add(cpus, own->items[sibling]);
        }
    }
    for (size_t i = 0; numa_nodes && i < count; i++) {
        uint32_t numa = hardware->cores[rank->cores.count ? rank->cores.items[i] : i].numa;
        if (numa_nodes->count == 0 || numa_nodes->items[numa_nodes->count - 1] != numa)
            numbers_add(numa_nodes, numa);
    }
    if (cpus)
        numbers_sort(cpus);
    if (numa_nodes)
        numbers_sort(numa_nodes);
}
