#include "bench/sweep/widest.h"

#include "base/text.h"
#include "control/run_spec.h"
#include "engine/slurm/request.h"

#include <stdlib.h>

static bool are_alike(const struct strv *a, const struct strv *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (!text_equal(a->items[i], b->items[i]))
            return false;
    return a->count == b->count;
}

static bool ask_alike(const struct job *a, const struct job *b)
{
    return text_equal(a->partition, b->partition) && text_equal(a->account, b->account) &&
           a->time == b->time && are_alike(&a->slurm_args, &b->slurm_args) &&
           are_alike(&a->host_lists, &b->host_lists) && are_alike(&a->hostfiles, &b->hostfiles);
}

static void raise_to(uint32_t *count, uint32_t least)
{
    *count = *count < least ? least : *count;
}

static size_t weigh_roles(const struct job *job)
{
    size_t weight = 0;
    for (const struct job *role = job->roles; role < job->roles + job->role_count; role++)
        weight +=
            max_size(role->ranks, max_size(role->nodes, 1) * max_size(role->ranks_per_node, 1));
    return weight;
}

static void widen(struct job *widest, const struct job *job)
{
    struct request_shape shape = request_shape_of(job);
    raise_to(&widest->nodes, shape.nodes);
    raise_to(&widest->ranks_per_node, shape.per_node);
    if (job_is_elastic(widest))
        raise_to(&widest->node_range.fewest,
                 job_is_elastic(job) ? job->node_range.fewest : shape.nodes);
    raise_to(&widest->spares, job->spares);
    raise_to(&widest->ranks, job->ranks);
    raise_to(&widest->ranks_per_socket, job->ranks_per_socket);
    raise_to(&widest->cpus_per_rank, job->cpus_per_rank);
    raise_to(&widest->devices_per_rank, job->devices_per_rank);
    if (job->devices && (!widest->devices || request_count_devices(job->devices) >
                                                 request_count_devices(widest->devices)))
        widest->devices = job->devices;
    if (job_demands_devices(job))
        widest->accelerator = job->accelerator;
    if (job->engine == ENGINE_SLURM)
        widest->engine = job->engine;
    if (weigh_roles(job) > weigh_roles(widest)) {
        widest->roles = job->roles;
        widest->role_count = job->role_count;
    }
}

int widest_job(const struct variant *variants, size_t count, struct job *widest, struct error *err)
{
    bool is_asked_for = false;
    bool differ = false;
    *widest = variants->job;
    for (size_t i = 0; i < count; i++) {
        is_asked_for = is_asked_for || run_spec_wants_allocation(&variants[i].job);
        differ = differ || !ask_alike(&variants->job, &variants[i].job);
        widen(widest, &variants[i].job);
    }
    if (widest->nodes && widest->ranks_per_node) { /* a case may state its ranks alone */
        raise_to(&widest->nodes,
                 (widest->ranks + widest->ranks_per_node - 1) / widest->ranks_per_node);
        widest->ranks = 0;
    }
    if (is_asked_for && differ && !getenv("SLURM_JOB_ID"))
        return fail(err, "one allocation serves the sweep, and its cases differ in their hosts, "
                         "partition, account, time or --slurm-arg; vary nodes instead, or make a "
                         "sweep for each and report them together");
    return 0;
}
