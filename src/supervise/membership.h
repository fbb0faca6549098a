/* The hosts of a run, and which of them the next attempt gets. No I/O.
 *
 * A job has one place for each working host. A host that is left out leaves its place to a spare,
 * or vacant. While a place is vacant the absent hosts are rechecked, and the first to pass fills
 * it. So a restart, a spare and a resize are all the same choice among the hosts that
 * are present. */
#pragma once

#include "base/numbers.h"
#include "job/hosts.h"
#include "supervise/inputs.h"

struct member {
    const struct host *host; /* borrowed; under join, whichever host now has that node rank */
    size_t place;            /* NOBODY for a spare, and for an absent host */
    size_t turn;             /* the spare with the lowest is used first */
    bool is_absent;
    unsigned absences; /* since the host last stayed for a day */
    millis returned_at;
    millis held_until;      /* until then the host returns only if the job cannot run without */
    millis faulty_until;    /* likewise, unless another host joins with that node rank */
    millis old_ranks_until; /* the host may have ranks of an earlier attempt until then */
    millis next_recheck;    /* NEVER while a recheck is running */
    unsigned failed_rechecks;
};

struct place {
    size_t member;      /* NOBODY while the place is vacant */
    size_t last_member; /* that has had the place */
    uint32_t ranks;     /* 0 until an attempt has used the place */
};

struct membership_role {
    struct member *members;
    size_t member_count;
    struct place *places;
    size_t place_count;
    struct node_range range;
    struct start_after start_after;

    /* Of the latest attempt: */
    struct hosts hosts;            /* owns its array, and borrows each host's texts */
    struct numbers chosen;         /* each host's member */
    struct numbers ranks_per_host; /* that each place had before, or 0 */
};

struct membership {
    struct membership_role *roles;
    size_t count;
    size_t last_turn;
    size_t absent_count;
    size_t running_rechecks;
};

enum absence {
    ABSENCE_UNFIT,    /* a recheck will show when the host is fit again */
    ABSENCE_FAULTY,   /* a recheck would pass the host, whose fault shows only under load */
    ABSENCE_UNJOINED, /* no host has had that node rank yet */
};

void membership_add_role(struct membership *membership, const struct hosts *hosts,
                         struct node_range range, struct start_after start_after);
void membership_free(struct membership *membership);

/* Whether the hosts that are present allow every role a size. */
bool membership_can_start(const struct membership *membership);
/* Whether the hosts that are present allow a larger size than the latest attempt has. */
bool membership_can_grow(const struct membership *membership);
bool membership_has_vacancy(const struct membership *membership);
/* When no host can have ranks of an earlier attempt any more. */
millis membership_old_ranks_until(const struct membership *membership);
/* Fills in each role's hosts for the next attempt, and announces the spares that it uses. */
void membership_choose(struct membership *membership, struct action_queue *actions);

/* `host` is an index into the latest attempt's hosts. */
struct member *membership_find(const struct membership *membership, size_t role, size_t host);
/* From now on that host's place must always get so many ranks. */
void membership_note_ranks(struct membership *membership, size_t role, size_t host, uint32_t ranks);
/* Leaves the host out of every role. */
void membership_leave_out(struct membership *membership, const char *label, enum absence kind,
                          millis now);
/* A spare takes the host's place, if there is one. The host becomes the last spare: the host may be
 * sound, with the fault in the program. Returns whether any place has changed hands. */
bool membership_make_spare(struct membership *membership, const char *label);

/* Queues ACTION_RECHECK_HOST for each host that is due. */
void membership_start_rechecks(struct membership *membership, millis now,
                               struct action_queue *actions);
/* When the next recheck is due, or NEVER. */
millis membership_next_recheck(const struct membership *membership, millis now);
/* Takes INPUT_HOST_CALLED and INPUT_HOST_RECHECKED. */
void membership_handle(struct membership *membership, const struct input *input, millis now);
/* Whether every absent host has failed a recheck since it was left out. */
bool membership_has_rechecked_all(const struct membership *membership);
