#include "plan/planned.h"

#include "base/env.h"
#include "job/config/deferred.h"
#include "job/values.h"
#include "job/variables.h"
#include "plan/device_env.h"

#include <stdlib.h>

static void add_host_values(const struct plan *plan, uint32_t rank, struct strv *values)
{
    const struct rank_plan *place = &plan->ranks[rank];
    strv_printf(values, "world_size=%u", plan->world_size);
    strv_printf(values, "nodes=%zu", plan->hosts_used);
    strv_printf(values, "ranks_per_node=%u", plan->hosts[place->host].rank_count);
    strv_printf(values, "threads=%u", place->threads);
    strv_printf(values, "inter_op=%u", plan_inter_op_of(plan, rank));
    device_env_add_indices(values, "devices", 0, device_env_count_visible(plan, rank));
}

static int put_variable(const struct deferred_value *deferred, const char *entry, struct strv *env,
                        struct error *err)
{
    if (value_check_variable(entry, err) < 0)
        return fail_at(deferred->setting->origin, err, "env: %s", err->text);
    if (env && !variable_is_identity(entry))
        env_put(env, entry);
    return 0;
}

/* Either destination may be NULL. */
static int fill(const struct plan *plan, uint32_t rank, char **words, struct strv *env,
                struct error *err)
{
    const struct job *job = plan->input.job;
    if (job->deferred_count == 0)
        return 0;
    struct strv values = {0};
    add_host_values(plan, rank, &values);
    strv_printf(&values, "rank=%u", rank);
    strv_printf(&values, "local_rank=%u", plan->ranks[rank].local_rank);
    int result = 0;
    for (const struct deferred_value *deferred = job->deferred;
         deferred < job->deferred + job->deferred_count && result == 0; deferred++) {
        if (deferred->use == DEFERRED_LOG)
            continue;
        char *value = deferred_expand(job, deferred, &values, err);
        if (!value)
            result = fail_within(err, "%s (for rank %u)", err->text, rank);
        else if (deferred->use == DEFERRED_VARIABLE)
            result = put_variable(deferred, value, env, err);
        else if (words)
            str_replace(&words[deferred->word], str_copy(value));
        free(value);
    }
    strv_free(&values);
    return result;
}

int planned_check(const struct plan *plan, struct error *err)
{
    for (uint32_t rank = 0; rank < plan->world_size; rank++)
        if (fill(plan, rank, NULL, NULL, err) < 0)
            return -1;
    return 0;
}

void planned_fill_words(const struct plan *plan, uint32_t rank, char **words)
{
    struct error unused;
    fill(plan, rank, words, NULL, &unused);
}

void planned_put_variables(const struct plan *plan, uint32_t rank, struct strv *env)
{
    struct error unused;
    fill(plan, rank, NULL, env, &unused);
}

int planned_log(const struct job *job, const struct plan *plan, char **path, struct error *err)
{
    for (const struct deferred_value *deferred = job->deferred;
         deferred < job->deferred + job->deferred_count; deferred++) {
        if (deferred->use != DEFERRED_LOG)
            continue;
        struct strv values = {0};
        add_host_values(plan, 0, &values);
        *path = deferred_expand(job, deferred, &values, err);
        strv_free(&values);
        return *path ? 0 : -1;
    }
    return 0;
}
