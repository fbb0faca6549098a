#include "supervise/postures.h"

#include "base/text.h"
#include "supervise/outcome.h"
#include "supervise/stacks.h"

#include <stdlib.h>

const char *postures_name_state(const struct posture *posture)
{
    if (posture->bearing != BEARING_ALIVE)
        return (const char *const[]){"silent", "stopped", "", "ended"}[posture->bearing];
    if (posture->view.state == 'D')
        return "blocked";
    return posture->view.state == 'R' || posture->view.cpu_percent ? "running" : "sleeping";
}

static char *describe(const struct posture *posture)
{
    static const char *const openings[] = {
        [BEARING_UNHEARD] = "on a host that does not answer",
        [BEARING_STOPPED] = "stopped, by a signal or a debugger",
        [BEARING_ENDED] = "ended already",
    };
    const struct rank_view *view = &posture->view;
    char *place = posture->frames.count ? stacks_summarise(&posture->frames) : NULL;
    char *words = NULL;
    if (posture->bearing != BEARING_ALIVE)
        words =
            str_format("%s%s%s", openings[posture->bearing], place ? ", " : "", place ? place : "");
    else if (view->state == 'D')
        words = str_format("blocked in a driver or a file system%s%s", place ? ", " : "",
                           place ? place : "");
    else
        words = place ? str_copy(place)
                      : str_format("%s, in %s", postures_name_state(posture),
                                   view->program ? view->program : "its program");
    free(place);
    return words;
}

void postures_describe(struct posture *postures, size_t count)
{
    for (size_t i = 0; i < count; i++)
        str_replace(&postures[i].words, describe(&postures[i]));
}

void postures_free(struct posture *postures, size_t count)
{
    for (size_t i = 0; postures && i < count; i++) {
        rank_view_free(&postures[i].view);
        strv_free(&postures[i].frames);
        free(postures[i].words);
    }
    free(postures);
}

static int smallest_first(const void *left, const void *right)
{
    const struct posture_group *a = left;
    const struct posture_group *b = right;
    if (a->ranks.count != b->ranks.count)
        return a->ranks.count < b->ranks.count ? -1 : 1;
    return (a->first > b->first) - (a->first < b->first);
}

size_t postures_group(const struct posture *postures, size_t count, struct posture_group **groups)
{
    size_t group_count = 0;
    *groups = mem_array(count, sizeof **groups);
    for (uint32_t rank = 0; rank < count; rank++) {
        size_t index = 0;
        while (index < group_count &&
               !text_equal((*groups)[index].first->words, postures[rank].words))
            index++;
        if (index == group_count)
            (*groups)[group_count++].first = &postures[rank];
        numbers_add(&(*groups)[index].ranks, rank);
    }
    qsort(*groups, group_count, sizeof **groups, smallest_first);
    return group_count;
}

void posture_groups_free(struct posture_group *groups, size_t count)
{
    for (size_t i = 0; i < count; i++)
        numbers_free(&groups[i].ranks);
    free(groups);
}

static bool waits_for_peers(const struct posture *posture)
{
    return posture->bearing == BEARING_ALIVE && stacks_wait_for_peers(&posture->frames);
}

/* While some wait for their peers, whoever does not is what they wait for. Otherwise only being
 * fewer tells. */
static const struct posture *find_odd(const struct posture_group *groups, size_t count)
{
    const struct posture *odd = NULL;
    bool any_waits = false;
    for (size_t i = 0; i < count; i++) {
        const struct posture *own = groups[i].first;
        any_waits = any_waits || waits_for_peers(own);
        odd = !waits_for_peers(own) && (!odd || own->bearing < odd->bearing) ? own : odd;
    }
    if (odd && (any_waits || odd->bearing < BEARING_ALIVE))
        return odd;
    return groups[0].ranks.count < groups[1].ranks.count ? groups[0].first : NULL;
}

size_t postures_find_suspect(const struct posture *postures, size_t count)
{
    struct posture_group *groups = NULL;
    size_t group_count = postures_group(postures, count, &groups);
    const struct posture *odd = count == 1 ? postures : NULL;
    if (group_count > 1)
        odd = find_odd(groups, group_count);
    posture_groups_free(groups, group_count);
    return odd ? (size_t)(odd - postures) : NOBODY;
}
