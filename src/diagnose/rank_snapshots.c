#include "diagnose/rank_snapshots.h"

#include "base/text.h"
#include "diagnose/stacks.h"
#include "job/bounds.h"

#include <jansson.h>
#include <stdlib.h>

const char *rank_snapshots_name_state(const struct rank_snapshot *snapshot)
{
    if (snapshot->liveness != LIVENESS_ALIVE)
        return (const char *const[]){"silent", "stopped", "", "ended"}[snapshot->liveness];
    if (snapshot->view.state == 'D')
        return "blocked";
    return snapshot->view.state == 'R' || snapshot->view.cpu_percent ? "running" : "sleeping";
}

static char *describe(const struct rank_snapshot *snapshot)
{
    static const char *const openings[] = {
        [LIVENESS_UNHEARD] = "on a host that does not answer",
        [LIVENESS_STOPPED] = "stopped, by a signal or a debugger",
        [LIVENESS_ENDED] = "ended already",
    };
    const struct rank_view *view = &snapshot->view;
    char *place = snapshot->view.frames.count ? stacks_summarise(&snapshot->view.frames) : NULL;
    char *words = NULL;
    if (snapshot->liveness != LIVENESS_ALIVE)
        words = str_format("%s%s%s", openings[snapshot->liveness], place ? ", " : "",
                           place ? place : "");
    else if (view->state == 'D')
        words = str_format("blocked in a driver or a file system%s%s", place ? ", " : "",
                           place ? place : "");
    else
        words = place ? str_copy(place)
                      : str_format("%s, in %s", rank_snapshots_name_state(snapshot),
                                   view->program ? view->program : "its program");
    if (view->exception)
        str_replace(&words, str_format("%s, having raised %s", words, view->exception));
    free(place);
    return words;
}

void rank_snapshots_describe(struct rank_snapshot *snapshots, size_t count)
{
    for (size_t i = 0; i < count; i++)
        str_replace(&snapshots[i].words, describe(&snapshots[i]));
}

void rank_snapshots_free(struct rank_snapshot *snapshots, size_t count)
{
    for (size_t i = 0; snapshots && i < count; i++) {
        rank_view_free(&snapshots[i].view);
        free(snapshots[i].words);
    }
    free(snapshots);
}

static int smallest_first(const void *left, const void *right)
{
    const struct rank_snapshot_group *a = left;
    const struct rank_snapshot_group *b = right;
    if (a->ranks.count != b->ranks.count)
        return a->ranks.count < b->ranks.count ? -1 : 1;
    return (a->first > b->first) - (a->first < b->first);
}

size_t rank_snapshots_group(const struct rank_snapshot *snapshots, size_t count,
                            struct rank_snapshot_group **groups)
{
    size_t group_count = 0;
    *groups = mem_array(count, sizeof **groups);
    json_t *places = json_object();
    for (uint32_t rank = 0; rank < count; rank++) {
        const json_t *known = json_object_get(places, snapshots[rank].words);
        size_t index = known ? (size_t)json_integer_value(known) : group_count++;
        if (!known) {
            json_object_set_new_nocheck(places, snapshots[rank].words,
                                        json_integer((json_int_t)index));
            (*groups)[index].first = &snapshots[rank];
        }
        numbers_add(&(*groups)[index].ranks, rank);
    }
    json_decref(places);
    qsort(*groups, group_count, sizeof **groups, smallest_first);
    return group_count;
}

void rank_snapshot_groups_free(struct rank_snapshot_group *groups, size_t count)
{
    for (size_t i = 0; i < count; i++)
        numbers_free(&groups[i].ranks);
    free(groups);
}

bool rank_snapshots_waits_in_collective(const struct rank_snapshot *snapshot)
{
    const struct collectives *collectives = &snapshot->view.collectives;
    bool waits = false;
    for (size_t i = 0; i < collectives->count; i++)
        waits = waits || collectives->items[i].is_pending;
    return waits;
}

static bool waits_for_peers(const struct rank_snapshot *snapshot)
{
    const struct rank_view *view = &snapshot->view;
    return snapshot->liveness == LIVENESS_ALIVE &&
           (rank_snapshots_waits_in_collective(snapshot) ||
            (view->collectives.count ? stacks_wait_in_transfer
                                     : stacks_wait_for_peers)(&view->frames));
}

bool rank_snapshots_show_waiting(const struct rank_snapshot *snapshots, size_t count)
{
    size_t waiting = 0;
    bool is_known = false;
    for (size_t i = 0; i < count; i++) {
        waiting += waits_for_peers(&snapshots[i]);
        is_known = is_known || rank_snapshots_waits_in_collective(&snapshots[i]);
    }
    return waiting && (is_known || waiting < count); /* all ranks may be in a long backward pass */
}

/* If some ranks wait for their peers, a rank that does not wait is the suspect. Otherwise the
 * suspect is in the smallest group. */
static const struct rank_snapshot *find_odd(const struct rank_snapshot_group *groups, size_t count)
{
    const struct rank_snapshot *odd = NULL;
    bool any_waits = false;
    for (size_t i = 0; i < count; i++) {
        const struct rank_snapshot *own = groups[i].first;
        any_waits = any_waits || waits_for_peers(own);
        odd = !waits_for_peers(own) && (!odd || own->liveness < odd->liveness) ? own : odd;
    }
    if (odd && (any_waits || odd->liveness < LIVENESS_ALIVE))
        return odd;
    return groups[0].ranks.count < groups[1].ranks.count ? groups[0].first : NULL;
}

size_t rank_snapshots_find_suspect(const struct rank_snapshot *snapshots, size_t count)
{
    struct rank_snapshot_group *groups = NULL;
    size_t group_count = rank_snapshots_group(snapshots, count, &groups);
    const struct rank_snapshot *odd = count == 1 ? snapshots : NULL;
    if (group_count > 1)
        odd = find_odd(groups, group_count);
    rank_snapshot_groups_free(groups, group_count);
    return odd ? (size_t)(odd - snapshots) : NOBODY;
}
