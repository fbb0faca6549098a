/* Ranks are written straight out. As Jansson's trees, 80,000 of them would take several seconds. */
#include "output/plan_json.h"

#include "base/env.h"
#include "base/json.h"
#include "job/secrets.h"
#include "plan/device_env.h"
#include "plan/rank_env.h"

#include <stdlib.h>

enum { SPILL_SIZE = 256 << 10 };

/* Frees the numbers. */
static void add_numbers(struct buffer *out, const char *key, struct numbers *numbers)
{
    buffer_add_text(out, key);
    for (size_t i = 0; i < numbers->count; i++) {
        buffer_add_text(out, i ? ", " : "[");
        buffer_add_number(out, numbers->items[i]);
    }
    buffer_add_text(out, numbers->count ? "]" : "[]");
    numbers_free(numbers);
}

/* Overwrites the entry's equals sign. */
static void add_variable(struct buffer *out, char *entry, const struct job *job, bool is_users)
{
    char *value = strchr(entry, '=');
    *value++ = '\0';
    char *masked = is_users ? secrets_mask_value(entry, value) : NULL;
    if (masked)
        secrets_mask_values(&masked, &job->secrets);
    buffer_add_text(out, out->data[out->length - 1] == '{' ? "" : ", ");
    json_append_text(out, entry);
    buffer_add_text(out, ": ");
    json_append_text(out, masked ? masked : value);
    free(masked);
}

static void add_env(struct buffer *out, const struct plan *plan, uint32_t rank)
{
    struct strv planned = {0};
    struct strv stated = {0};
    rank_env_add(plan, rank, &planned);
    const struct job *job = plan->input.job;
    const struct strv *given = &job->env;
    for (size_t i = 0; i < given->count; i++)
        if (!env_get(&planned, given->items[i]))
            env_set(&stated, given->items[i],
                    strchr(given->items[i], '=') ? strchr(given->items[i], '=') + 1 : MASKED_VALUE);
    buffer_add_text(out, ", \"env\": {");
    for (size_t i = 0; i < stated.count; i++)
        add_variable(out, stated.items[i], job, true);
    /* If a value is a template that the plan fills in, `planned` has the user's variables too. */
    for (size_t i = 0; i < planned.count; i++)
        add_variable(out, planned.items[i], job, job->deferred_count > 0);
    buffer_add_text(out, "}");
    strv_free(&stated);
    strv_free(&planned);
}

static void add_argv(struct buffer *out, const struct plan *plan, uint32_t rank)
{
    struct strv masked = {0};
    plan_add_masked_argv(plan, rank, &masked);
    buffer_add_text(out, ", \"argv\": [");
    for (size_t i = 0; i < masked.count; i++) {
        buffer_add_text(out, i ? ", " : "");
        json_append_text(out, masked.items[i]);
    }
    buffer_add_text(out, "]");
    strv_free(&masked);
}

static void add_placement(struct buffer *out, const struct plan *plan, uint32_t rank)
{
    const struct rank_plan *place = &plan->ranks[rank];
    struct numbers cpus = {0};
    struct numbers numa_nodes = {0};
    placement_list_cpus(plan_hardware_of(plan, rank), place, &cpus, &numa_nodes);
    buffer_add_text(out, place->cores.count ? ", \"bound\": true" : ", \"bound\": false");
    add_numbers(out, ", \"cpus\": ", &cpus);
    buffer_add_text(out, ", \"numa\": ");
    if (numa_nodes.count == 1)
        buffer_add_number(out, numa_nodes.items[0]);
    else
        buffer_add_text(out, "null");
    add_numbers(out, ", \"numa_nodes\": ", &numa_nodes);
    struct job_devices devices = plan_devices_of(plan, rank);
    buffer_add_text(out, ", \"devices\": [");
    for (size_t i = 0; i < devices.count; i++) {
        buffer_add_text(out, i ? ", " : "");
        json_append_text(out, devices.items[i].id);
    }
    buffer_add_text(out, "], \"nic\": ");
    json_append_text(out, place->card);
}

static void add_rank(struct buffer *out, const struct plan *plan, uint32_t rank)
{
    const struct rank_plan *place = &plan->ranks[rank];
    buffer_printf(out, "{\"rank\": %u, \"local_rank\": %u, \"threads\": %u, \"host\": ", rank,
                  place->local_rank, place->threads);
    json_append_text(out, plan_host_of(plan, rank));
    if (plan->input.job->role)
        buffer_printf(out, ", \"role\": \"%s\"", plan->input.job->role);
    add_placement(out, plan, rank);
    buffer_add_text(out, ", \"directory\": ");
    json_append_text(out, plan->input.facts[place->host].directory);
    add_argv(out, plan, rank);
    add_env(out, plan, rank);
    buffer_add_text(out, "}");
}

static json_t *describe_sources(const struct job *job)
{
    json_t *list = json_array();
    for (const struct job_source *source = job->sources; source < job->sources + job->source_count;
         source++)
        json_array_append_new(
            list, json_pack("{s:o, s:o, s:o, s:o}", "name", json_text(source->name), "value",
                            json_text(source->value), "file", json_text(source->file), "line",
                            source->file ? json_integer(source->line) : json_null()));
    return list;
}

static json_t *describe_head(const struct plan_heading *heading)
{
    const struct plan *plan = heading->plan;
    const struct network *network = plan->input.network;
    char *hcl_config = device_env_hcl_config(plan);
    json_t *head = json_pack(
        "{s:i, s:s, s:o, s:o, s:i, s:s, s:o, s:i, s:o, s:o*}", "format", JSON_FORMAT, "engine",
        heading->engine, "engine_reason", json_text(heading->reason), "engine_command",
        json_texts(&heading->command), "world_size", plan->world_size, "accelerator",
        job_uses_ipus(plan->input.job) ? "ipu" : device_kind_name(plan->hosts[0].devices.kind),
        "master_addr", json_text(network->master_addr), "master_port", network->master_port,
        "warnings", json_texts(&plan->warnings), "hcl_config",
        hcl_config ? json_loads(hcl_config, 0, NULL) : NULL);
    free(hcl_config);
    json_t *spares = json_array();
    const struct hosts *hosts = plan->input.hosts;
    for (size_t i = hosts->count - hosts->spare_count; i < hosts->count; i++)
        json_array_append_new(spares, json_text(hosts->items[i].label));
    json_object_set_new(head, "spares", spares);
    if (plan->input.job->view)
        json_object_set_new(head, "settings", describe_sources(plan->input.job));
    return head;
}

/* With roles, the top-level keys describe the first role, except for world_size. */
static void add_roles(json_t *head, const struct plan_heading *headings, size_t count)
{
    json_t *roles = json_array();
    const struct plan *last = headings[count - 1].plan;
    for (size_t i = 0; i < count; i++) {
        json_t *role = describe_head(&headings[i]);
        json_object_del(role, "format");
        json_object_set_new(role, "name", json_text(headings[i].plan->input.job->role));
        json_array_append_new(roles, role);
    }
    json_object_set_new(head, "world_size", json_integer(last->ranks_before + last->world_size));
    json_object_set_new(head, "roles", roles);
}

void plan_json_append(struct buffer *out, const struct plan_heading *headings, size_t count,
                      void (*spill)(struct buffer *out))
{
    json_t *head = describe_head(headings);
    if (headings->plan->input.job->role)
        add_roles(head, headings, count);
    json_append_open(out, head, "ranks");
    for (size_t i = 0; i < count; i++) {
        for (uint32_t rank = 0; rank < headings[i].plan->world_size; rank++) {
            buffer_add_text(out, i || rank ? ", " : "[");
            add_rank(out, headings[i].plan, rank);
            if (spill && out->length >= SPILL_SIZE)
                spill(out);
        }
    }
    buffer_add_text(out, "]}");
}
