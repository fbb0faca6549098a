#include "record/plan_text.h"

#include "base/text.h"

#include <stdlib.h>

static void add_host(struct buffer *out, const struct plan *plan, size_t host)
{
    const struct host_plan *share = &plan->hosts[host];
    const struct host_facts *facts = &plan->input.facts[host];
    uint32_t threads = plan->ranks[share->first_rank].threads;
    buffer_printf(out, "\n  %s: rank%s %u", plan->input.hosts->items[host].label,
                  text_plural(share->rank_count), share->first_rank);
    if (share->rank_count > 1)
        buffer_printf(out, "-%u", share->first_rank + share->rank_count - 1);
    buffer_printf(out, ", %u thread%s each, on %s, %s in %s", threads, text_plural(threads),
                  plan->input.network->interfaces.items[host], facts->program, facts->directory);
}

char *plan_text(const struct plan *plan, const char *engine, const struct strv *engine_command)
{
    struct buffer out = {0};
    const struct network *network = plan->input.network;
    size_t host_count = plan->input.hosts->count;
    char *command = text_command_line(engine_command);
    buffer_printf(&out, "%u rank%s on %zu host%s; rank 0 listens at %s, port %u\n  engine %s: %s",
                  plan->world_size, text_plural(plan->world_size), host_count,
                  text_plural(host_count), network->master_addr, network->master_port, engine,
                  command);
    free(command);
    for (size_t host = 0; host < host_count; host++)
        add_host(&out, plan, host);
    return buffer_take(&out);
}
