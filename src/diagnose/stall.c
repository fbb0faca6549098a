#include "diagnose/stall.h"

#include "base/json.h"
#include "base/text.h"
#include "job/bounds.h"

#include <jansson.h>
#include <stdlib.h>

/* What one rank has reported of one process group. */
struct member {
    uint32_t rank;
    const struct collective *items;
    size_t count;
    const struct collective *latest; /* that is no send or receive; or NULL */
};

struct group {
    struct member *members; /* by rank */
    size_t count;
};

struct search {
    const struct rank_snapshot *snapshots;
    size_t rank_count;
    struct stall best;
};

/* Returns whether the offer tells more than the best so far, and so has replaced it. */
static bool offer(struct search *search, enum stall_kind kind, size_t rank, struct buffer *finding)
{
    bool is_better = kind > search->best.kind;
    if (is_better) {
        free(search->best.finding);
        search->best = (struct stall){
            .kind = kind, .rank = rank, .finding = finding->length ? buffer_take(finding) : NULL};
    }
    buffer_free(finding);
    return is_better;
}

static uint32_t latest_number(const struct member *member)
{
    return member->latest ? member->latest->number : 0;
}

static const struct collective *find_numbered(const struct member *member, uint32_t number)
{
    for (size_t i = 0; i < member->count; i++)
        if (member->items[i].number == number && !member->items[i].is_p2p)
            return &member->items[i];
    return NULL;
}

static bool are_alike(const struct collective *a, const struct collective *b)
{
    return b && text_equal(a->name, b->name) &&
           (!*a->shape || !*b->shape || text_equal(a->shape, b->shape));
}

/* The call that more than half of the members agree on, if there is one; else any. */
static const struct collective *find_usual(const struct group *group, uint32_t number)
{
    const struct collective *usual = NULL;
    size_t lead = 0;
    for (size_t i = 0; i < group->count; i++) {
        const struct collective *own = find_numbered(&group->members[i], number);
        usual = own && lead == 0 ? own : usual;
        if (own)
            lead = are_alike(own, usual) ? lead + 1 : lead - 1;
    }
    return usual;
}

static void add_call(struct buffer *out, const struct numbers *ranks, const struct collective *call)
{
    text_add_ranks(out, ranks->items, ranks->count);
    buffer_printf(out, " called %s%s%s", call->name, *call->shape ? " of " : "", call->shape);
}

static void compare_calls(struct search *search, const struct group *group, uint32_t number)
{
    const struct collective *usual = find_usual(group, number);
    const struct collective *odd = NULL;
    struct numbers usual_ranks = {0};
    struct numbers odd_ranks = {0};
    size_t callers = 0;
    for (const struct member *member = group->members;
         usual && member < group->members + group->count; member++) {
        const struct collective *own = find_numbered(member, number);
        callers += own != NULL;
        odd = own && !odd && !are_alike(own, usual) ? own : odd;
        if (own && (are_alike(own, usual) || are_alike(own, odd)))
            numbers_add(are_alike(own, usual) ? &usual_ranks : &odd_ranks, member->rank);
    }
    /* Where the group is not known for sure, several odd ranks may as well be another group. */
    if (odd && odd_ranks.count && (odd->size || *odd->group || odd_ranks.count == 1)) {
        struct buffer finding = {0};
        add_call(&finding, &odd_ranks, odd);
        buffer_printf(&finding, " as collective %u, where ", number);
        add_call(&finding, &usual_ranks, usual);
        offer(search, STALL_MISMATCH, 2 * usual_ranks.count > callers ? odd_ranks.items[0] : NOBODY,
              &finding);
    }
    numbers_free(&usual_ranks);
    numbers_free(&odd_ranks);
}

/* Adds ", which ranks 0-1 began 70s ago" after the name of the awaited collective. */
static void add_awaited(struct buffer *out, const struct group *group, uint32_t number)
{
    const struct collective *oldest = NULL;
    struct numbers ranks = {0};
    for (const struct member *member = group->members; member < group->members + group->count;
         member++) {
        const struct collective *own = find_numbered(member, number);
        if (latest_number(member) >= number)
            numbers_add(&ranks, member->rank);
        oldest = own && (!oldest || own->age_ms > oldest->age_ms) ? own : oldest;
    }
    buffer_printf(out, "%s %u, which ", oldest ? oldest->name : "collective", number);
    text_add_ranks(out, ranks.items, ranks.count);
    buffer_add_text(out, " began");
    if (oldest)
        buffer_printf(out, " %s ago", duration_round(oldest->age_ms).text);
    numbers_free(&ranks);
}

static bool waits_in_another_group(const struct search *search, const struct member *member)
{
    bool waits_here = member->latest && member->latest->is_pending;
    return !waits_here && rank_snapshots_waits_in_collective(&search->snapshots[member->rank]);
}

/* Names the members whose latest collective is `number`. Members that wait in another group are
 * named only if all of them do. */
static void name_missing(struct search *search, const struct group *group, uint32_t number)
{
    struct numbers idle = {0};
    struct numbers waiting = {0};
    for (const struct member *member = group->members; member < group->members + group->count;
         member++)
        if (latest_number(member) == number)
            numbers_add(waits_in_another_group(search, member) ? &waiting : &idle, member->rank);
    const struct numbers *missing = idle.count ? &idle : &waiting;
    struct buffer finding = {0};
    text_add_ranks(&finding, missing->items, missing->count);
    buffer_printf(&finding, "%s %s not entered ", idle.count ? "" : ", waiting in another group,",
                  missing->count == 1 ? "has" : "have");
    add_awaited(&finding, group, number + 1);
    if (missing->count &&
        offer(search, idle.count ? STALL_MISSING : STALL_CYCLE, missing->items[0], &finding))
        search->best.are_several_missing = missing->count > 1;
    numbers_free(&idle);
    numbers_free(&waiting);
}

/* Where a group's members are not evenly spaced, any rank that has reported nothing may be one. */
static size_t find_unheard(const struct search *search, const struct collective *any)
{
    uint32_t stride = any->stride ? any->stride : 1;
    size_t end = any->stride ? any->first + ((size_t)any->size * stride) : search->rank_count;
    for (size_t rank = any->first; rank < min_size(end, search->rank_count); rank += stride)
        if (search->snapshots[rank].view.collectives.count == 0)
            return rank;
    return NOBODY;
}

static void name_unheard(struct search *search, const struct group *group, uint32_t number)
{
    const struct collective *any = group->members->items;
    size_t unheard = find_unheard(search, any);
    struct buffer finding = {0};
    if (group->count >= any->size)
        buffer_add_text(&finding, "no rank is missing from ");
    else if (unheard != NOBODY)
        buffer_printf(&finding, "rank %zu is not known to have entered ", unheard);
    else
        return;
    add_awaited(&finding, group, number);
    bool is_whole = group->count >= any->size;
    buffer_add_text(&finding, is_whole ? ", so look at the network and the devices" : "");
    offer(search, is_whole ? STALL_ALL_ENTERED : STALL_UNHEARD, is_whole ? NOBODY : unheard,
          &finding);
}

static void examine_group(struct search *search, const struct group *group)
{
    const struct member *waiter = NULL; /* the one that is furthest */
    const struct member *last = group->members;
    for (const struct member *member = group->members; member < group->members + group->count;
         member++) {
        if (member->latest && member->latest->is_pending &&
            (!waiter || latest_number(member) > latest_number(waiter)))
            waiter = member;
        last = latest_number(member) < latest_number(last) ? member : last;
    }
    if (!waiter)
        return;
    /* A wrong call may complete, and leave the ranks to hang in a later one. */
    for (size_t i = 0; i < waiter->count; i++)
        if (!waiter->items[i].is_p2p)
            compare_calls(search, group, waiter->items[i].number);
    if (waiter->items->size == 0) /* printed numbers that differ may be of different groups */
        return;
    if (latest_number(last) < latest_number(waiter))
        name_missing(search, group, latest_number(last));
    else
        name_unheard(search, group, latest_number(waiter));
}

/* A rank reports the collectives of one group together. */
static struct member read_member(uint32_t rank, const struct collective *first,
                                 const struct collective *end)
{
    struct member member = {.rank = rank, .items = first};
    for (const struct collective *at = first; at < end && text_equal(at->group, first->group);
         at++) {
        member.latest = at->is_p2p ? member.latest : at;
        member.count++;
    }
    return member;
}

static void examine_groups(struct search *search)
{
    struct group *groups = NULL;
    size_t count = 0;
    json_t *places = json_object();
    for (uint32_t rank = 0; rank < search->rank_count; rank++) {
        const struct collectives *all = &search->snapshots[rank].view.collectives;
        for (size_t at = 0; at < all->count;) {
            struct member member = read_member(rank, all->items + at, all->items + all->count);
            char *key = str_format("%s %u", member.items->group, member.items->first);
            if (!groups || !json_object_get(places, key)) {
                groups = mem_grow(groups, count, sizeof *groups);
                json_object_set_new_nocheck(places, key, json_integer((json_int_t)count++));
            }
            struct group *group = &groups[json_integer_at(places, key)];
            group->members = mem_grow(group->members, group->count, sizeof member);
            group->members[group->count++] = member;
            at += member.count;
            free(key);
        }
    }
    for (size_t i = 0; i < count; i++) {
        examine_group(search, &groups[i]);
        free(groups[i].members);
    }
    free(groups);
    json_decref(places);
}

/* RAS numbers the ranks by communicator, and two hosts may have the same process id. */
static void consider_ras(struct search *search, const struct ras_suspect *ras)
{
    size_t found = NOBODY;
    size_t matches = 0;
    for (size_t rank = 0; rank < search->rank_count; rank++) {
        if (search->snapshots[rank].view.pid == ras->pid) {
            found = found == ras->rank ? found : rank;
            matches++;
        }
    }
    struct buffer finding = {0};
    if (matches == 1 || found == ras->rank) {
        buffer_printf(&finding, "by NCCL's RAS port, rank %zu %s", found, ras->words);
        offer(search, STALL_RAS, found, &finding);
    }
}

/* A rank that fails may then wait in a "finally", in another collective than its peers. */
static void consider_exceptions(struct search *search)
{
    size_t found = NOBODY;
    size_t count = 0;
    for (size_t rank = 0; rank < search->rank_count; rank++) {
        bool has_raised = search->snapshots[rank].view.exception &&
                          search->snapshots[rank].liveness == LIVENESS_ALIVE;
        found = has_raised ? rank : found;
        count += has_raised;
    }
    if (count != 1 || search->rank_count == 1)
        return;
    if (search->best.kind == STALL_MISMATCH && search->best.rank == NOBODY)
        search->best.rank = found;
    offer(search, STALL_EXCEPTION, found, &(struct buffer){0});
}

struct stall stall_find(const struct rank_snapshot *snapshots, size_t count,
                        const struct ras_suspect *ras)
{
    struct search search = {snapshots, count, {.rank = NOBODY}};
    examine_groups(&search);
    if (ras->words)
        consider_ras(&search, ras);
    consider_exceptions(&search);
    size_t odd = rank_snapshots_find_suspect(snapshots, count);
    /* On a GPU a collective returns before it has run, so ranks that wait alike may be at different
     * lines. */
    if (odd != NOBODY &&
        (search.best.kind != STALL_ALL_ENTERED || snapshots[odd].liveness < LIVENESS_ALIVE))
        offer(&search,
              count == 1 && snapshots->liveness == LIVENESS_ALIVE ? STALL_ONLY_RANK
                                                                  : STALL_ODD_PLACE,
              odd, &(struct buffer){0});
    return search.best;
}

static const char *verb_for(const struct rank_snapshot *snapshot)
{
    return snapshot->liveness == LIVENESS_ENDED ? "has" : "is";
}

char *stall_describe(const struct stall *stall, const struct rank_snapshot *snapshots)
{
    if (stall->rank == NOBODY)
        return stall->finding || !snapshots
                   ? str_copy(stall->finding ? stall->finding : "no rank has started")
                   : str_format("no rank stands out; rank 0 %s %s", verb_for(snapshots),
                                snapshots->words);
    const struct rank_snapshot *snapshot = &snapshots[stall->rank];
    const char *verb = verb_for(snapshot);
    if (!stall->finding)
        return str_format("rank %zu stands out; it %s %s", stall->rank, verb, snapshot->words);
    if (stall->are_several_missing || stall->kind == STALL_MISMATCH)
        return str_format("%s; rank %zu %s %s", stall->finding, stall->rank, verb, snapshot->words);
    return str_format("%s; it %s %s", stall->finding, verb, snapshot->words);
}
