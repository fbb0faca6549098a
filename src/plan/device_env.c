#include "plan/device_env.h"

#include "base/env.h"
#include "base/text.h"
#include "job/bounds.h"

enum { USUAL_HCL_PORT = 53432 };

static bool is_isolated(const struct plan *plan, uint32_t rank)
{
    return devices_are_isolated(plan->input.job, &plan->hosts[plan->ranks[rank].host].devices);
}

uint32_t device_env_local_rank(const struct plan *plan, uint32_t rank)
{
    return is_isolated(plan, rank) ? 0 : plan->ranks[rank].local_rank;
}

size_t device_env_count_visible(const struct plan *plan, uint32_t rank)
{
    return is_isolated(plan, rank) ? plan_devices_of(plan, rank).count
                                   : plan->hosts[plan->ranks[rank].host].devices.count;
}

static void add_runtime_ids(struct strv *env, const char *name, const struct job_devices *devices)
{
    struct buffer entry = {0};
    buffer_add_text(&entry, name);
    for (size_t i = 0; i < devices->count; i++) {
        buffer_add_text(&entry, i ? "," : "=");
        buffer_add_text(&entry, devices->items[i].runtime_id);
    }
    strv_add_owned(env, buffer_take(&entry));
}

void device_env_add_indices(struct strv *env, const char *name, size_t first, size_t count)
{
    struct buffer entry = {0};
    buffer_printf(&entry, "%s=", name);
    for (size_t i = 0; i < count; i++) {
        buffer_add_text(&entry, i ? "," : "");
        buffer_add_number(&entry, first + i);
    }
    strv_add_owned(env, buffer_take(&entry));
}

static void add_rocm(const struct strv *inherited, const struct job_devices *visible,
                     struct strv *env)
{
    add_runtime_ids(env, "ROCR_VISIBLE_DEVICES", visible);
    /* These variables count within ROCR_VISIBLE_DEVICES, which now holds just the devices that they
     * had picked. */
    static const char *const upper_layers[] = {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES",
                                               "GPU_DEVICE_ORDINAL"};
    for (size_t i = 0; i < COUNT_OF(upper_layers); i++)
        if (env_get(inherited, upper_layers[i]))
            device_env_add_indices(env, upper_layers[i], 0, visible->count);
}

/* On one host, Gaudi needs the list of the modules in use. In a job of several hosts, Gaudi needs
 * all the host's modules. */
static void add_modules(const struct plan *plan, uint32_t host, struct strv *env)
{
    const struct hardware *hardware = &plan->input.facts[host].hardware;
    struct job_devices listed = plan->hosts[host].devices;
    if (plan->hosts_used == 1)
        listed.count = plan->hosts[host].rank_count;
    add_runtime_ids(env, "HABANA_VISIBLE_MODULES", &listed);
    char **entry = &env->items[env->count - 1];
    for (size_t i = 0; plan->hosts_used > 1 && i < hardware->device_count; i++) {
        bool wanted = hardware->devices[i].kind == DEVICE_HPU;
        for (size_t j = 0; j < listed.count; j++)
            wanted = wanted && listed.items[j].device != &hardware->devices[i];
        if (wanted)
            str_replace(entry, str_format("%s,%u", *entry, hardware->devices[i].runtime_number));
    }
}

static void add_gpus(const struct plan *plan, uint32_t host, const struct job_devices *visible,
                     struct strv *env)
{
    if (visible->kind == DEVICE_CUDA) {
        add_runtime_ids(env, "CUDA_VISIBLE_DEVICES", visible);
        /* Left alone, CUDA counts the fastest first, and nvidia-smi counts by bus. */
        strv_add(env, "CUDA_DEVICE_ORDER=PCI_BUS_ID");
    } else if (visible->kind == DEVICE_ROCM) {
        add_rocm(&plan->input.facts[host].variables, visible, env);
    }
}

void device_env_add_of_host(const struct plan *plan, uint32_t host, struct strv *env)
{
    struct job_devices used = plan->hosts[host].devices;
    size_t needed = (size_t)plan->hosts[host].rank_count * devices_per_rank(plan->input.job);
    used.count = needed ? min_size(needed, used.count) : used.count;
    add_gpus(plan, host, &used, env);
}

void device_env_add(const struct plan *plan, uint32_t rank, struct strv *env)
{
    uint32_t host = plan->ranks[rank].host;
    struct job_devices own = plan_devices_of(plan, rank);
    struct job_devices visible = is_isolated(plan, rank) ? own : plan->hosts[host].devices;
    if (own.kind == DEVICE_NONE)
        return;
    device_env_add_indices(env, "RANKRUN_DEVICES", device_env_local_rank(plan, rank) * own.count,
                           own.count);
    add_gpus(plan, host, &visible, env);
    if (own.kind == DEVICE_HPU) {
        add_modules(plan, host, env);
        add_runtime_ids(env, "HLS_MODULE_ID", &own);
    }
}

char *device_env_hcl_config(const struct plan *plan)
{
    if (!plan->input.job->hcl_config)
        return NULL;
    uint32_t port = USUAL_HCL_PORT;
    const char *stated = env_get(&plan->input.facts[0].variables, "HCL_PORT");
    if (stated)
        text_to_number(stated, 1, MAX_PORT, &port);
    struct buffer json = {0};
    buffer_printf(&json, "{\"HCL_PORT\": %u, \"HCL_TYPE\": \"HLS1\", ", port);
    if (plan->hosts_used == 1)
        buffer_printf(&json, "\"HCL_COUNT\": %u}", plan->world_size);
    for (uint32_t rank = 0; plan->hosts_used > 1 && rank < plan->world_size; rank++)
        buffer_printf(&json, "%s\"%s\"%s", rank ? ", " : "\"HCL_RANKS\": [",
                      plan->input.network->addresses.items[plan->ranks[rank].host],
                      rank + 1 == plan->world_size ? "]}" : "");
    return buffer_take(&json);
}
