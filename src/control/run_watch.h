/* What watching has found of a whole run: its figures, their curves, its peak memory and where its
 * time has gone. These go on through attempts and allocations, in a file of the run directory. */
#pragma once

#include "base/sink.h"
#include "store/metrics_file.h"
#include "supervise/blame.h"

struct run_watch_request {
    const char *directory; /* or NULL */
    bool is_continued;     /* the run has had a record before this process */
    millis queued_since;   /* since 1970; or 0 */
    bool may_continue;     /* in another allocation */
};

enum warning_kind { WARNING_OF_STRAGGLER, WARNING_OF_LOSS, WARNING_OF_MEMORY, WARNING_KIND_COUNT };

/* Other files only read these fields, except for `account`. */
struct run_watch {
    struct time_account account;
    struct rank_progress leader; /* its rank counts through all roles */
    uint64_t furthest_step;      /* of any attempt in this allocation */
    bool has_advanced;           /* the present attempt has come further than those before */
    millis progress_time;        /* since 1970; 0 before any */
    struct curve *curve;         /* NULL while it has no point */
    json_t *earlier_metrics;     /* of an earlier allocation, or NULL */
    json_t *peak_memory;         /* or NULL */
    bool is_over;
    millis ended_at;
    struct time_shares final_time;
    millis credit_used_until[WARNING_KIND_COUNT]; /* from the run's start */
    bool needs_leader;                            /* the leader may be a rank that has ended */

    struct run_watch_request request;
    struct sink *sink; /* made at the first saving */
    struct target file;
    struct event *saving_timer;
    millis began;
};

struct run_watch *run_watch_create(struct run_watch_request request);
void run_watch_destroy(struct run_watch *watch);

/* Of an attempt, or of one of its roles. */
void run_watch_note_start(struct run_watch *watch);
void run_watch_note_metrics(struct run_watch *watch, const struct rank_progress *metrics);
/* `role` may be NULL. */
void run_watch_note_memory(struct run_watch *watch, uint32_t megabytes, uint32_t rank,
                           const char *role, const char *host);
/* A month of a job whose ranks take turns at being slow must not fill the record or the user's
 * phone. So this allows ten warnings of a kind at once, and then one in an hour. */
bool run_watch_may_warn(struct run_watch *watch, enum warning_kind kind);
/* The last attempt is over. */
void run_watch_finish(struct run_watch *watch, struct outcome outcome);
bool run_watch_has_saved(const struct run_watch *watch);

struct time_shares run_watch_time(const struct run_watch *watch);
/* Sets `metrics`, `time` and `peak_memory`, as run.json and ps have them. */
void run_watch_describe(const struct run_watch *watch, json_t *object);
