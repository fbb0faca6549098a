#include "plan/warnings.h"

#include "base/env.h"
#include "base/text.h"

#include <stdlib.h>

typedef char *warning_fn(const struct plan *plan, size_t host);

static char *crowded(const struct plan *plan, size_t host)
{
    size_t cores = plan->input.facts[host].hardware.core_count;
    uint32_t ranks = plan->hosts[host].rank_count;
    if (ranks <= cores || text_equal(plan->input.job->bind, "none"))
        return NULL;
    return str_format("%u ranks share %zu core%s", ranks, cores, text_plural(cores));
}

static char *over_threaded(const struct plan *plan, size_t host)
{
    const struct host_plan *share = &plan->hosts[host];
    for (uint32_t local = 0; share->binding == BINDING_OWN && local < share->rank_count; local++) {
        const struct rank_plan *rank = &plan->ranks[share->first_rank + local];
        size_t cpus = rank->cores.count * plan->input.facts[host].hardware.cores[0].cpus.count;
        if (rank->threads > cpus)
            return str_format("a rank has %u threads, from %s, but is bound to %zu CPU%s",
                              rank->threads, share->threads_source, cpus, text_plural(cpus));
    }
    return NULL;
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
    if (!name || plan->input.job->iface || plan->hosts_used == 1 || facts->interfaces.count == 0 ||
        strchr(name, ',') || (interfaces_find(&facts->interfaces, name) && !text_equal(name, "lo")))
        return NULL;
    return str_format("your GLOO_SOCKET_IFNAME=%s leads to no other host", name);
}

static void add_once(const struct plan *plan, warning_fn *check, struct strv *warnings)
{
    char *first = NULL;
    size_t others = 0;
    for (size_t host = 0; host < plan->hosts_used; host++) {
        char *text = check(plan, host);
        others += text && first;
        if (text && !first)
            first = str_format("%s on %s", text, plan->input.hosts->items[host].label);
        free(text);
    }
    if (others)
        str_replace(&first, str_format("%s, and likewise on %zu more host%s", first, others,
                                       text_plural(others)));
    if (first)
        strv_add_owned(warnings, first);
}

void warnings_add(const struct plan *plan, struct strv *warnings)
{
    static warning_fn *const checks[] = {crowded, over_threaded, not_bindable, missing_interface};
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
