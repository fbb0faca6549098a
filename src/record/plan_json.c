#include "record/plan_json.h"

#include "base/env.h"
#include "job/variables.h"
#include "plan/rank_env.h"
#include "record/json.h"

#include <stdlib.h>

static void add_variables(json_t *object, const struct strv *entries)
{
    for (size_t i = 0; i < entries->count; i++) {
        const char *entry = entries->items[i];
        const char *equals = strchr(entry, '=');
        char *name = str_slice(entry, env_name_length(entry));
        json_object_set_new(
            object, name,
            json_text(equals && !variable_is_secret(name) ? equals + 1 : MASKED_VALUE));
        free(name);
    }
}

static json_t *describe_env(const struct plan *plan, uint32_t rank)
{
    struct strv planned = {0};
    rank_env_add(plan, rank, &planned);
    json_t *env = json_object();
    add_variables(env, &plan->input.job->env);
    add_variables(env, &planned);
    strv_free(&planned);
    return env;
}

static json_t *describe_argv(const struct plan *plan, uint32_t rank)
{
    struct strv argv = {0};
    struct strv masked = {0};
    plan_add_argv(plan, rank, &argv);
    arguments_add_masked(&masked, &argv);
    json_t *words = json_texts(&masked);
    strv_free(&masked);
    strv_free(&argv);
    return words;
}

static json_t *describe_rank(const struct plan *plan, uint32_t rank)
{
    const struct rank_plan *place = &plan->ranks[rank];
    return json_pack("{s:i, s:o, s:i, s:i, s:o, s:o, s:o}", "rank", rank, "host",
                     json_text(plan_host_of(plan, rank)), "local_rank", place->local_rank,
                     "threads", place->threads, "directory",
                     json_text(plan->input.facts[place->host].directory), "argv",
                     describe_argv(plan, rank), "env", describe_env(plan, rank));
}

void plan_json_append(struct buffer *out, const struct plan *plan, const char *engine,
                      const struct strv *engine_command)
{
    const struct network *network = plan->input.network;
    json_t *head = json_pack("{s:i, s:s, s:o, s:i, s:o, s:i}", "format", JSON_FORMAT, "engine",
                             engine, "engine_command", json_texts(engine_command), "world_size",
                             plan->world_size, "master_addr", json_text(network->master_addr),
                             "master_port", network->master_port);
    json_append_open(out, head, "ranks");
    for (uint32_t rank = 0; rank < plan->world_size; rank++) {
        buffer_add_text(out, rank ? ", " : "[");
        json_append(out, describe_rank(plan, rank));
    }
    buffer_add_text(out, "]}");
}
