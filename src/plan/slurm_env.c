#include "plan/slurm_env.h"

#include "base/buffer.h"
#include "job/ranges.h"

#include <stdlib.h>

static void add_counts(const struct plan *plan, struct buffer *out)
{
    for (size_t first = 0, end = 0; first < plan->hosts_used; first = end) {
        uint32_t count = plan->hosts[first].rank_count;
        while (end < plan->hosts_used && plan->hosts[end].rank_count == count)
            end++;
        buffer_printf(out, "%s%u", first ? "," : "", count);
        if (end - first > 1)
            buffer_printf(out, "(x%zu)", end - first);
    }
}

void slurm_env_add_shared(const struct plan *plan, struct strv *env)
{
    struct strv names = {0};
    for (size_t i = 0; i < plan->hosts_used; i++)
        strv_add(&names, plan->input.hosts->items[i].name);
    char *hosts = ranges_fold(&names);
    struct buffer counts = {0};
    add_counts(plan, &counts);
    strv_printf(env, "SLURM_NTASKS=%u", plan->world_size);
    strv_printf(env, "SLURM_NPROCS=%u", plan->world_size);
    strv_printf(env, "SLURM_NNODES=%zu", plan->hosts_used);
    strv_printf(env, "SLURM_TASKS_PER_NODE=%s", buffer_text(&counts));
    strv_printf(env, "SLURM_STEP_NODELIST=%s", hosts);
    strv_printf(env, "SLURM_STEP_NUM_NODES=%zu", plan->hosts_used);
    strv_printf(env, "SLURM_STEP_NUM_TASKS=%u", plan->world_size);
    strv_printf(env, "SLURM_STEP_TASKS_PER_NODE=%s", buffer_text(&counts));
    if (plan_is_even(plan))
        strv_printf(env, "SLURM_NTASKS_PER_NODE=%u", plan->hosts[0].rank_count);
    buffer_free(&counts);
    free(hosts);
    strv_free(&names);
}
