#include "control/run/internal.h"

#include "agent/dock.h"
#include "base/text.h"

#include <stdlib.h>

void lineup_make(struct lineup *lineup, const struct mission *mission)
{
    size_t count = mission->part_count;
    *lineup = (struct lineup){mem_array(count, sizeof *lineup->parts),
                              mem_array(count, sizeof *lineup->shapes),
                              mem_array(count, sizeof(struct fleet *)), count};
    for (size_t i = 0; i < count; i++) {
        const struct mission *source = &mission->parts[i];
        struct mission *part = &lineup->parts[i];
        *part = *source;
        part->hosts.items = mem_array(source->hosts.count, sizeof(struct host));
        memcpy(part->hosts.items, source->hosts.items, source->hosts.count * sizeof(struct host));
        part->briefing.dock = str_copy_or_null(source->briefing.dock);
    }
}

void lineup_free(struct lineup *lineup)
{
    for (size_t i = 0; i < lineup->count; i++) {
        free(lineup->parts[i].hosts.items);
        free(lineup->parts[i].briefing.dock);
        numbers_free(&lineup->shapes[i]);
    }
    free(lineup->parts);
    free(lineup->shapes);
    free(lineup->idle_fleets);
}

bool lineup_can_retire(const struct lineup *lineup, const struct strv *bad)
{
    for (const struct mission *part = lineup->parts; part < lineup->parts + lineup->count; part++)
        for (size_t i = 0; part->hosts.spare_count && i < part->hosts.count; i++)
            if (strv_contains(bad, part->hosts.items[i].label))
                return true;
    return false;
}

bool lineup_has_spares(const struct lineup *lineup)
{
    for (size_t i = 0; i < lineup->count; i++)
        if (lineup->parts[i].hosts.spare_count)
            return true;
    return false;
}

/* From the end, so that bad spares go before any is called on. A host that is only shunned may be
 * sound, with the fault in the program, so it is the last resort. */
static void retire_hosts(struct console *console, struct hosts *hosts, const struct strv *bad,
                         const char *shunned)
{
    for (size_t i = hosts->count; i > 0 && hosts->spare_count; i--) {
        const char *label = hosts->items[i - 1].label;
        size_t first_spare = hosts->count - hosts->spare_count;
        bool is_bad = strv_contains(bad, label);
        if (!is_bad && !(i <= first_spare && text_equal(label, shunned)))
            continue;
        if (i <= first_spare)
            console_say(console, TONE_WARNING, "the spare %s takes the place of %s",
                        hosts->items[first_spare].label, label);
        else
            console_say(console, TONE_WARNING, "%s is no longer fit to be a spare", label);
        hosts_retire(hosts, i - 1, !is_bad);
    }
}

void lineup_renew(struct lineup *lineup, const struct strv *bad, const char *shunned,
                  struct console *console)
{
    for (struct mission *part = lineup->parts; part < lineup->parts + lineup->count; part++) {
        retire_hosts(console, &part->hosts, bad, shunned);
        if (part->briefing.dock) /* a killed agent has left the old one behind */
            str_replace(&part->briefing.dock, dock_choose_path());
    }
}
