/* Asks a launch's agents at intervals what their ranks use, and when those have entered their
 * collectives. From the answers it warns of stragglers and of memory that is running out. */
#pragma once

#include "diagnose/clock_offset.h"
#include "diagnose/stragglers.h"

struct launch;

struct sampled_host {
    struct clock_offset clock;
    micros asked; /* 0 unless an answer is awaited */
    struct memory_growth growth;
    millis growth_seen;
    micros cost; /* of the latest round's arrivals, over its ranks */
};

enum { MOST_SUSPECTS = 4, MOST_NAMED_STRAGGLERS = 16 };

struct named_straggler {
    uint32_t rank;
    char *reason; /* or NULL */
    bool was_announced;
};

/* Others only read it. */
struct sampling {
    struct launch *launch;
    struct event *timer;
    millis interval;
    uint32_t round;
    struct sampled_host *hosts;
    struct rank_usage *usages; /* per rank; zeroed before its first sample */
    millis memory_warned_at;   /* or 0 */

    /* These are made once a rank has entered a collective. */
    struct rank_lag *lags;   /* per rank */
    uint32_t arrivals_round; /* 0 unless answers are awaited */
    millis arrivals_asked;
    millis arrivals_interval;
    struct timed_arrivals *answers;
    size_t answer_count;
    micros highest_rank_cost;
    struct numbers profiled; /* each suspect, and after it a peer that is on time */
    struct profile profiles[2 * MOST_SUSPECTS];
    struct named_straggler stragglers[MOST_NAMED_STRAGGLERS];
    size_t straggler_count;
};

/* For a launch whose ranks have started. */
struct sampling *sampling_create(struct launch *launch);
void sampling_destroy(struct sampling *sampling);
void sampling_note_sample(struct sampling *sampling, size_t agent, const struct sampled *sampled);
/* Takes what it keeps out of `arrived`. */
void sampling_note_arrivals(struct sampling *sampling, size_t agent, struct arrived *arrived);

/* Whether the agent has left a question unanswered for long. */
bool sampling_is_host_silent(const struct sampling *sampling, size_t agent);
/* The caller frees these two. */
char *sampling_describe_straggler(const struct sampling *sampling,
                                  const struct named_straggler *straggler);
char *sampling_describe_growth(const struct sampling *sampling, size_t agent);
