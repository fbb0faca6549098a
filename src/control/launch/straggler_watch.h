/* Gathers a launch's arrivals round by round, has the suspects profiled, and names
 * the stragglers. */
#pragma once

#include "diagnose/clock_offset.h"
#include "diagnose/stragglers.h"

struct launch;

enum { MOST_SUSPECTS = 4, MOST_NAMED_STRAGGLERS = 16 };

struct suspect {
    uint32_t rank;
    uint32_t peer; /* a rank that is on time */
    struct profile own_profile;
    struct profile peer_profile;
};

struct named_straggler {
    uint32_t rank;
    char *reason; /* or NULL */
    bool was_announced;
};

/* Starts zeroed, except for `launch`. Other files only read these fields. */
struct straggler_watch {
    struct launch *launch;
    struct rank_lag *lags; /* per rank; NULL until a rank has entered a collective */
    micros *host_costs;    /* of the open round, over each host's ranks */
    micros highest_rank_cost;
    uint32_t round;
    bool is_round_open;
    millis asked;
    millis interval;
    struct timed_arrivals *answers;
    size_t answer_count;
    struct suspect suspects[MOST_SUSPECTS];
    size_t suspect_count;
    struct named_straggler named[MOST_NAMED_STRAGGLERS];
    size_t named_count;
};

/* Judges the answers to the last request, and adds a new round to `request` if one is due. */
void straggler_watch_advance(struct straggler_watch *watch, struct sample_request *request);
/* Takes the arrivals out of the message. */
void straggler_watch_note_answer(struct straggler_watch *watch, size_t agent,
                                 const struct clock_offset *clock, struct arrivals_answer *answer);
/* The caller frees it. */
char *straggler_watch_describe(const struct straggler_watch *watch,
                               const struct named_straggler *straggler);
void straggler_watch_free(struct straggler_watch *watch);
