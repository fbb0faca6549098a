#include "plan/warnings.h"

#include "base/env.h"
#include "base/text.h"
#include "plan/host_limits.h"

#include <stdlib.h>

typedef char *warning_fn(const struct plan *plan, size_t host);

static const struct rank_plan *ranks_of(const struct plan *plan, size_t host)
{
    return plan->ranks + plan->hosts[host].first_rank;
}

static char *unusable_gpus(const struct plan *plan, size_t host)
{
    uint32_t count = plan->input.facts[host].hardware.unusable_gpus;
    if (!count || plan->hosts[host].devices.count || job_leaves_devices(plan->input.job))
        return NULL;
    return str_format("the ranks get no GPU: NVIDIA's driver has %u, but with no device file in "
                      "/dev, and NVML lists none; run nvidia-smi there, give the container its "
                      "GPUs, or give --accelerator cpu",
                      count);
}

static char *crowded(const struct plan *plan, size_t host)
{
    size_t cores = plan->input.facts[host].hardware.core_count;
    size_t sharing = plan->hosts[host].rank_count;
    const struct rank_plan *ranks = ranks_of(plan, host);
    bool near_devices = plan->hosts[host].binding == BINDING_NEAR;
    for (size_t i = 0; near_devices && sharing <= cores && i < plan->hosts[host].rank_count; i++) {
        size_t on_node = 0;
        for (size_t j = 0; ranks[i].cores.count && j < plan->hosts[host].rank_count; j++)
            on_node += ranks[j].cores.count && ranks[j].cores.items[0] == ranks[i].cores.items[0];
        if (on_node > ranks[i].cores.count) {
            sharing = on_node;
            cores = ranks[i].cores.count;
        }
    }
    if (sharing <= cores || plan->input.job->bind == BIND_NONE)
        return NULL;
    return str_format("%zu ranks share %zu core%s", sharing, cores, text_plural(cores));
}

static char *over_threaded(const struct plan *plan, size_t host)
{
    const struct host_plan *share = &plan->hosts[host];
    for (uint32_t local = 0; share->binding == BINDING_OWN && local < share->rank_count; local++) {
        const struct rank_plan *rank = &ranks_of(plan, host)[local];
        size_t cpus = 0;
        for (size_t i = 0; i < rank->cores.count; i++)
            cpus += plan->input.facts[host].hardware.cores[rank->cores.items[i]].cpus.count;
        if (rank->threads > cpus)
            return str_format("a rank has %u threads, from %s, but is bound to %zu CPU%s",
                              rank->threads, share->threads_source, cpus, text_plural(cpus));
    }
    return NULL;
}

/* NULL if the rank has no device, or one of unknown place. */
static const struct locality *device_place(const struct plan *plan, uint32_t rank)
{
    struct job_devices own = plan_devices_of(plan, rank);
    return own.count && own.items->device ? &own.items->device->locality : NULL;
}

static char *far_from_device(const struct plan *plan, size_t host)
{
    const struct host_plan *share = &plan->hosts[host];
    const struct hardware *hardware = &plan->input.facts[host].hardware;
    for (uint32_t rank = share->first_rank; rank < share->first_rank + share->rank_count; rank++) {
        const struct numbers *cores = &plan->ranks[rank].cores;
        const struct locality *place = device_place(plan, rank);
        bool near = !place || plan_devices_of(plan, rank).count > 1;
        for (size_t i = 0; !near && i < (cores->count ? cores->count : hardware->core_count); i++)
            near =
                hardware_nearness(hardware, place, cores->count ? cores->items[i] : i) >= SAME_NUMA;
        if (!near)
            return str_format("no core is left for the job on the NUMA node of device %s, so its "
                              "rank runs farther away",
                              plan_devices_of(plan, rank).items->id);
    }
    return NULL;
}

static char *not_per_socket(const struct plan *plan, size_t host)
{
    const struct host_plan *share = &plan->hosts[host];
    uint32_t wanted = plan->input.job->ranks_per_socket;
    for (uint32_t i = 0; wanted && i < share->rank_count; i++) {
        const struct locality *place = device_place(plan, share->first_rank + i);
        size_t on_socket = 0;
        for (uint32_t j = 0; place && place->package != NO_PACKAGE && j < share->rank_count; j++) {
            const struct locality *other = device_place(plan, share->first_rank + j);
            on_socket += other && other->package == place->package;
        }
        if (on_socket > wanted)
            return str_format(
                "ranks follow their devices, so one socket gets %zu despite --ranks-per-socket %u",
                on_socket, wanted);
    }
    return NULL;
}

static char *other_device_order(const struct plan *plan, size_t host)
{
    const char *order = env_get(&plan->input.facts[host].variables, "CUDA_DEVICE_ORDER");
    if (plan->hosts[host].devices.kind != DEVICE_CUDA || !order || !*order ||
        text_equal(order, "PCI_BUS_ID"))
        return NULL;
    return str_format("CUDA_DEVICE_ORDER=%s gives way to PCI_BUS_ID, which the plan counts by; "
                      "choose an order with --devices",
                      order);
}

static char *not_bindable(const struct plan *plan, size_t host)
{
    if (plan->input.is_preview || plan->input.facts[host].hardware.can_bind ||
        plan->hosts[host].binding == BINDING_NONE)
        return NULL;
    return str_copy("an HWLOC_ variable describes another machine, so ranks are not bound");
}

static char *missing_interface(const struct plan *plan, size_t host)
{
    const struct host_facts *facts = &plan->input.facts[host];
    const char *name = env_get(&facts->variables, "GLOO_SOCKET_IFNAME");
    if (!name || !*name || plan->input.job->iface || plan->hosts_used == 1 ||
        facts->interfaces.count == 0 || strchr(name, ',') ||
        (interfaces_find(&facts->interfaces, name) && !text_equal(name, "lo")))
        return NULL;
    return str_format(
        "your GLOO_SOCKET_IFNAME=%s leads to no other host; unset it, or give --iface", name);
}

static void add_once(const struct plan *plan, warning_fn *check, struct strv *warnings)
{
    char *first = NULL;
    const char *label = NULL;
    size_t others = 0;
    for (size_t host = 0; host < plan->hosts_used; host++) {
        char *text = check(plan, host);
        others += text && first;
        if (text && !first) {
            first = str_copy(text);
            label = plan->input.hosts->items[host].label;
        }
        free(text);
    }
    if (first && others)
        strv_add_owned(warnings, str_format("%s and %zu more host%s: %s", label, others,
                                            text_plural(others), first));
    else if (first)
        strv_add_owned(warnings, str_format("%s: %s", label, first));
    free(first);
}

static void warn_of_host_limits(const struct plan *plan, struct strv *warnings)
{
    struct findings findings = {.hosts = plan->input.hosts};
    host_limits_judge(plan->input.facts, plan->hosts[0].devices.count > 0, &findings);
    for (size_t i = 0; i < findings.count; i++)
        strv_printf(warnings, "%s; %s", findings.items[i].message, findings.items[i].check.remedy);
    findings_free(&findings);
}

void warnings_add(const struct plan *plan, struct strv *warnings)
{
    if (!plan->input.is_preview && !plan->input.is_dry_launch)
        warn_of_host_limits(plan, warnings);
    static warning_fn *const checks[] = {crowded,           over_threaded,      far_from_device,
                                         not_per_socket,    other_device_order, not_bindable,
                                         missing_interface, unusable_gpus};
    if (plan->input.network->warning)
        strv_add(warnings, plan->input.network->warning);
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        add_once(plan, checks[i], warnings);
    if (plan->input.job->isolate_devices && plan->hosts[0].rank_count > 1 &&
        plan->hosts[0].devices.kind != DEVICE_HPU)
        strv_add(warnings,
                 "with --isolate-devices every rank has LOCAL_RANK=0, and NCCL may be slower, "
                 "as ranks cannot see each other's devices for peer-to-peer copies");
}
