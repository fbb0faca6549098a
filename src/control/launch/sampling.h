/* Asks a launch's agents at intervals what their ranks use, and warns of memory that is running
 * out. The same messages carry the straggler watch's requests. */
#pragma once

#include "control/launch/straggler_watch.h"

struct sampled_host {
    struct clock_offset clock;
    micros asked; /* 0 unless an answer is awaited */
    struct memory_growth growth;
    millis growth_seen;
    bool ranks_end_at_once;
};

/* Other files only read these fields. */
struct sampling {
    struct launch *launch;
    struct event *timer;
    millis interval;
    struct sampled_host *hosts;
    struct rank_usage *usages; /* per rank; zeroed before its first sample */
    millis memory_warned_at;   /* or 0 */
    struct straggler_watch stragglers;
};

/* For a launch whose ranks have started. */
struct sampling *sampling_create(struct launch *launch);
void sampling_destroy(struct sampling *sampling);
void sampling_note_sample(struct sampling *sampling, size_t agent, const struct sampled *sampled);

/* Whether the agent has left a question unanswered for long. */
bool sampling_is_host_silent(const struct sampling *sampling, size_t agent);
/* The caller frees it. */
char *sampling_describe_growth(const struct sampling *sampling, size_t agent);
