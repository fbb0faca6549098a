#include "supervise/membership.h"

#include "base/text.h"
#include "job/bounds.h"
#include "supervise/recovery.h"

#include <stdlib.h>

#define FIRST_RECHECK_PAUSE (SECOND / 2)
/* A recheck runs --setup, and under Slurm it is a step. A job that trains meanwhile is in
 * no hurry. */
#define LONGEST_RECHECK_PAUSE (30 * SECOND)
/* Taking a host back costs a restart, so each further absence makes the host wait far longer. */
#define HOLD_AT_SECOND_ABSENCE (10 * SECOND)
#define HOLD_OF_FAULTY (4 * HOUR)
enum { HOLD_FACTOR = 6, MOST_RECHECKS = 32 };

void membership_add_role(struct membership *membership, const struct hosts *hosts,
                         struct node_range range, struct start_after start_after)
{
    size_t working = hosts->count - hosts->spare_count;
    struct membership_role role = {
        .members = mem_array(hosts->count, sizeof *role.members),
        .member_count = hosts->count,
        .places = mem_array(working, sizeof *role.places),
        .place_count = working,
        .range = range.fewest ? range : (struct node_range){(uint32_t)working, 1},
        .start_after = start_after,
        .hosts.items = mem_array(hosts->count, sizeof *hosts->items)};
    for (size_t i = 0; i < hosts->count; i++)
        role.members[i] = (struct member){.host = &hosts->items[i],
                                          .place = i < working ? i : NOBODY,
                                          .turn = ++membership->last_turn};
    for (size_t i = 0; i < working; i++)
        role.places[i] = (struct place){.member = i, .last_member = i};
    membership->roles = mem_grow(membership->roles, membership->count, sizeof role);
    membership->roles[membership->count++] = role;
}

void membership_free(struct membership *membership)
{
    for (size_t i = 0; i < membership->count; i++) {
        struct membership_role *role = &membership->roles[i];
        free(role->members);
        free(role->places);
        free(role->hosts.items);
        numbers_free(&role->chosen);
        numbers_free(&role->ranks_per_host);
    }
    free(membership->roles);
}

static size_t count_filled(const struct membership_role *role)
{
    size_t count = 0;
    for (size_t i = 0; i < role->place_count; i++)
        count += role->places[i].member != NOBODY;
    return count;
}

/* 0 if the hosts that are present are too few. */
static size_t find_size(const struct membership_role *role)
{
    return node_range_fit(role->range, count_filled(role));
}

bool membership_can_start(const struct membership *membership)
{
    for (size_t i = 0; i < membership->count; i++)
        if (find_size(&membership->roles[i]) == 0)
            return false;
    return true;
}

bool membership_can_grow(const struct membership *membership)
{
    for (const struct membership_role *role = membership->roles;
         role < membership->roles + membership->count; role++)
        if (find_size(role) > role->hosts.count - role->hosts.spare_count)
            return true;
    return false;
}

static bool could_be_larger(const struct membership_role *role)
{
    return find_size(role) < node_range_fit(role->range, role->place_count);
}

bool membership_has_vacancy(const struct membership *membership)
{
    for (size_t i = 0; i < membership->count; i++)
        if (could_be_larger(&membership->roles[i]))
            return true;
    return false;
}

millis membership_old_ranks_until(const struct membership *membership)
{
    millis until = 0;
    for (size_t role = 0; role < membership->count; role++)
        for (size_t i = 0; i < membership->roles[role].member_count; i++)
            until = max_millis(until, membership->roles[role].members[i].old_ranks_until);
    return until;
}

static bool is_spare(const struct member *member)
{
    return !member->is_absent && member->place == NOBODY;
}

static size_t find_first_spare(const struct membership_role *role)
{
    size_t found = NOBODY;
    for (size_t i = 0; i < role->member_count; i++)
        if (is_spare(&role->members[i]) &&
            (found == NOBODY || role->members[i].turn < role->members[found].turn))
            found = i;
    return found;
}

/* `member` may be NOBODY. */
static void give_place(struct membership_role *role, size_t place, size_t member)
{
    if (role->places[place].member != NOBODY)
        role->members[role->places[place].member].place = NOBODY;
    role->places[place].member = member;
    if (member != NOBODY)
        role->members[member].place = place;
}

static void add_host(struct membership_role *role, size_t member, size_t place)
{
    struct host *host = &role->hosts.items[role->hosts.count++];
    *host = *role->members[member].host;
    /* Each place has the slots of the member that had the place at first. */
    host->slots = place == NOBODY ? host->slots : role->members[place].host->slots;
    role->hosts.spare_count += place == NOBODY;
    numbers_add(&role->chosen, (uint32_t)member);
    numbers_add(&role->ranks_per_host, place == NOBODY ? 0 : role->places[place].ranks);
}

static void choose_hosts(struct membership_role *role, struct action_queue *actions)
{
    size_t size = find_size(role);
    role->hosts.count = role->hosts.spare_count = 0;
    numbers_free(&role->chosen);
    numbers_free(&role->ranks_per_host);
    for (size_t i = 0; i < role->place_count; i++) {
        struct place *place = &role->places[i];
        if (place->member == NOBODY)
            continue;
        if (place->member != place->last_member)
            action_queue_publish(
                actions, (struct run_event){.kind = EVENT_SPARE_USED,
                                            .host = role->members[place->last_member].host->label,
                                            .spare = role->members[place->member].host->label});
        place->last_member = place->member;
        add_host(role, place->member, role->hosts.count < size ? i : NOBODY);
    }
    for (size_t i = 0; i < role->member_count; i++)
        if (is_spare(&role->members[i]))
            add_host(role, i, NOBODY);
}

void membership_choose(struct membership *membership, struct action_queue *actions)
{
    for (size_t i = 0; i < membership->count; i++)
        choose_hosts(&membership->roles[i], actions);
}

struct member *membership_find(const struct membership *membership, size_t role, size_t host)
{
    return &membership->roles[role].members[membership->roles[role].chosen.items[host]];
}

void membership_note_ranks(struct membership *membership, size_t role, size_t host, uint32_t ranks)
{
    size_t place = membership_find(membership, role, host)->place;
    if (place != NOBODY && ranks)
        membership->roles[role].places[place].ranks = ranks;
}

static millis find_hold(unsigned absences)
{
    millis hold = absences > 1 ? HOLD_AT_SECOND_ABSENCE : 0;
    for (unsigned i = 2; i < absences && hold < LONGEST_DURATION; i++)
        hold *= HOLD_FACTOR;
    return hold;
}

static void note_absence(struct member *member, enum absence kind, millis now)
{
    if (now - member->returned_at > DAY)
        member->absences = 0;
    member->absences += kind != ABSENCE_UNJOINED;
    member->is_absent = true;
    member->held_until = now + find_hold(member->absences);
    member->faulty_until = kind == ABSENCE_FAULTY ? now + HOLD_OF_FAULTY : 0;
    /* Until a host calls, a recheck of that node rank could only fail. */
    member->next_recheck = kind == ABSENCE_UNJOINED ? now + LONGEST_DURATION : now;
    member->failed_rechecks = kind == ABSENCE_UNJOINED;
}

static size_t find_present(const struct membership_role *role, const char *label)
{
    for (size_t i = 0; i < role->member_count; i++)
        if (!role->members[i].is_absent && text_equal(role->members[i].host->label, label))
            return i;
    return NOBODY;
}

void membership_leave_out(struct membership *membership, const char *label, enum absence kind,
                          millis now)
{
    for (struct membership_role *role = membership->roles;
         role < membership->roles + membership->count; role++) {
        size_t found = find_present(role, label);
        if (found == NOBODY)
            continue;
        size_t place = role->members[found].place;
        note_absence(&role->members[found], kind, now);
        membership->absent_count++;
        if (place != NOBODY)
            give_place(role, place, find_first_spare(role));
    }
}

bool membership_make_spare(struct membership *membership, const char *label)
{
    bool has_changed = false;
    for (struct membership_role *role = membership->roles;
         role < membership->roles + membership->count; role++) {
        size_t found = find_present(role, label);
        size_t spare = find_first_spare(role);
        if (found == NOBODY)
            continue;
        role->members[found].turn = ++membership->last_turn;
        if (spare != NOBODY && role->members[found].place != NOBODY) {
            give_place(role, role->members[found].place, spare);
            has_changed = true;
        }
    }
    return has_changed;
}

enum need { NEED_NONE, NEED_TO_GROW, NEED_TO_START };

static enum need find_need(const struct membership_role *role)
{
    if (find_size(role) == 0)
        return NEED_TO_START;
    return could_be_larger(role) ? NEED_TO_GROW : NEED_NONE;
}

static bool may_start_recheck(const struct membership *membership)
{
    return membership->absent_count && membership->running_rechecks < MOST_RECHECKS;
}

/* A host that passes has shown that its old ranks are gone, which may spare the job a wait. */
static millis find_recheck_time(const struct member *member, enum need need, millis now)
{
    if (!member->is_absent)
        return NEVER;
    if (need == NEED_TO_START)
        return member->next_recheck;
    return need == NEED_TO_GROW || member->old_ranks_until > now
               ? max_millis(member->next_recheck,
                            max_millis(member->held_until, member->faulty_until))
               : NEVER;
}

void membership_start_rechecks(struct membership *membership, millis now,
                               struct action_queue *actions)
{
    for (size_t i = 0; membership->absent_count && i < membership->count; i++) {
        struct membership_role *role = &membership->roles[i];
        enum need need = find_need(role);
        for (size_t member = 0; member < role->member_count && may_start_recheck(membership);
             member++) {
            if (find_recheck_time(&role->members[member], need, now) > now)
                continue;
            role->members[member].next_recheck = NEVER;
            membership->running_rechecks++;
            action_queue_add(
                actions,
                (struct action){.kind = ACTION_RECHECK_HOST, .launch = i, .index = member});
        }
    }
}

millis membership_next_recheck(const struct membership *membership, millis now)
{
    millis next = NEVER;
    for (size_t i = 0; may_start_recheck(membership) && i < membership->count; i++) {
        const struct membership_role *role = &membership->roles[i];
        enum need need = find_need(role);
        for (size_t member = 0; member < role->member_count; member++)
            next = min_millis(next, find_recheck_time(&role->members[member], need, now));
    }
    return next;
}

/* A host goes back to its own place if that is vacant, so a joined host keeps its node rank. */
static void take_back(struct membership *membership, struct membership_role *role, size_t member,
                      millis now)
{
    size_t place = member < role->place_count && role->places[member].member == NOBODY ? member : 0;
    while (place < role->place_count && role->places[place].member != NOBODY)
        place++;
    role->members[member].is_absent = false;
    role->members[member].returned_at = now;
    role->members[member].turn = ++membership->last_turn;
    membership->absent_count--;
    if (place < role->place_count)
        give_place(role, place, member);
}

void membership_handle(struct membership *membership, const struct input *input, millis now)
{
    struct membership_role *role = &membership->roles[input->launch];
    struct member *member = &role->members[input->index];
    if (input->kind == INPUT_HOST_CALLED) {
        member->faulty_until = 0;
        member->next_recheck = member->next_recheck == NEVER ? NEVER : now;
        return;
    }
    membership->running_rechecks--;
    member->next_recheck = now;
    if (input->is_fit) {
        member->old_ranks_until = input->may_be_other_host ? member->old_ranks_until : 0;
        take_back(membership, role, input->index, now);
    } else {
        member->next_recheck +=
            recovery_double(FIRST_RECHECK_PAUSE, member->failed_rechecks++,
                            find_size(role) ? LONGEST_RECHECK_PAUSE : LONGEST_RETRY);
    }
}

bool membership_has_rechecked_all(const struct membership *membership)
{
    for (const struct membership_role *role = membership->roles;
         role < membership->roles + membership->count; role++)
        for (size_t i = 0; find_size(role) == 0 && i < role->member_count; i++)
            if (role->members[i].is_absent && role->members[i].failed_rechecks == 0)
                return false;
    return true;
}
