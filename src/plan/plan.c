#include "plan/plan.h"

#include "base/env.h"
#include "base/text.h"
#include "plan/size.h"

#include <stdlib.h>

/* The user's OMP_NUM_THREADS may be a list of nesting levels; the first is the rank's own. */
static uint32_t threads_per_rank(const struct host_facts *facts, uint32_t rank_count)
{
    const char *stated = env_get(&facts->variables, "OMP_NUM_THREADS");
    unsigned long threads = stated ? strtoul(stated, NULL, 10) : 0;
    if (threads > 0 && threads <= UINT16_MAX)
        return (uint32_t)threads;
    return (uint32_t)max_size(facts->cpu_count / rank_count, 1);
}

static void place_ranks(struct plan *plan, uint32_t host)
{
    const struct host_plan *share = &plan->hosts[host];
    for (uint32_t local = 0; local < share->rank_count; local++)
        plan->ranks[share->first_rank + local] = (struct rank_plan){
            .host = host,
            .local_rank = local,
            .threads = threads_per_rank(&plan->input.facts[host], share->rank_count),
        };
}

struct plan *plan_create(struct plan_input input, struct error *err)
{
    size_t host_count = input.hosts->count;
    uint32_t *counts = mem_array(host_count, sizeof *counts);
    if (size_count_ranks(input.job, input.hosts, counts, err) < 0) {
        free(counts);
        return NULL;
    }
    struct plan *plan = mem_array(1, sizeof *plan);
    plan->input = input;
    plan->hosts = mem_array(host_count, sizeof *plan->hosts);
    for (size_t host = 0; host < host_count; host++) {
        plan->hosts[host] = (struct host_plan){plan->world_size, counts[host]};
        plan->world_size += counts[host];
    }
    free(counts);
    plan->ranks = mem_array(plan->world_size, sizeof *plan->ranks);
    for (uint32_t host = 0; host < host_count; host++)
        place_ranks(plan, host);
    return plan;
}

void plan_destroy(struct plan *plan)
{
    if (!plan)
        return;
    free(plan->hosts);
    free(plan->ranks);
    free(plan);
}

const char *plan_host_of(const struct plan *plan, uint32_t rank)
{
    return plan->input.hosts->items[plan->ranks[rank].host].label;
}

void plan_add_argv(const struct plan *plan, uint32_t rank, struct strv *argv)
{
    const struct job *job = plan->input.job;
    strv_add_all(argv, &plan->input.facts[plan->ranks[rank].host].argv_start);
    for (size_t i = job->module ? 0 : 1; i < job->command.count; i++)
        strv_add(argv, job->command.items[i]);
}
