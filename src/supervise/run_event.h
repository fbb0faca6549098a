/* What happens in a run, as data. output/events.h takes these to their subscribers, and
 * output/event_text.c has the words for each kind. */
#pragma once

#include "job/job.h"
#include "supervise/state.h"

enum log_level {
    LEVEL_DETAIL, /* only with -v */
    LEVEL_NEWS,   /* not with -q, like a warning */
    LEVEL_WARNING,
    LEVEL_ERROR,
};

/* The faults for which a host is remembered. Records have these names. */
#define FAULT_LOST "lost"
#define FAULT_HEALTH_GATE "health-gate"
#define FAULT_DEEP_CHECK "deep-check"
#define FAULT_HARDWARE "hardware-error"

struct run_event {
    enum run_event_kind {
        EVENT_NOTE,           /* `message` at `level`: words for people, on which no code acts */
        EVENT_QUEUED,         /* the run waits for an allocation; `message` says why */
        EVENT_CONTINUED,      /* in a new allocation; with `message` */
        EVENT_SLOW_START,     /* of the launch */
        EVENT_PLANNED,        /* with `plans`; only if no rank is to start */
        EVENT_STARTED,        /* an attempt's first ranks; with `plans` */
        EVENT_LAUNCH_STARTED, /* the ranks of the launch */
        EVENT_HANG_TIMEOUT,   /* has passed, so the ranks are inspected */
        EVENT_STALLED,        /* for `delay`; with `goes_on` unless the job is ended for it */
        EVENT_STALL_ENDED,
        EVENT_STALL_UNCLEAR, /* a host does not answer, so the job is not called hung */
        EVENT_STRAGGLER,     /* these four have `message`, and where known `suspect` and `host` */
        EVENT_NAN,
        EVENT_MEMORY,
        EVENT_BREAKPOINT,
        EVENT_STOPPING,  /* for `failure`, with `signal` */
        EVENT_SLOW_STOP, /* of the launch */
        EVENT_KILLING,
        EVENT_FAILED,     /* an attempt; with `report` and `goes_on` */
        EVENT_RESTARTING, /* after `delay` */
        EVENT_NO_RESTART_LEFT,
        EVENT_AWAITING_OLD_RANKS, /* for at most `delay` */
        EVENT_RESTART_FAILED, /* before any rank started; with `report`, and `goes_on` at once */
        EVENT_HOST_WAIT_OVER,
        EVENT_SPARE_USED,  /* `spare` in the place of `host` */
        EVENT_SPARE_UNFIT, /* `host` */
        EVENT_BAD_HOST,    /* `host`, with `fault`, and the evidence as `message` */
        EVENT_HOST_BACK,   /* `host` has passed a recheck */
        EVENT_RESIZED,     /* just before EVENT_STARTED; with `plans` and `message` */
        EVENT_ENDED,       /* with `report` and `stop_status` */
        EVENT_LAST_SCREEN, /* with `report` */
    } kind;
    enum log_level level;
    const char *message;
    uint32_t attempt; /* from 0 */
    size_t launch;
    const char *host;
    const char *spare;
    const char *fault; /* its name in the record */
    struct failure failure;
    int signal;
    int stop_status; /* unless 0, what told the run to stop applies to later runs too */
    millis delay;
    double lag_ms; /* of a straggler */
    bool goes_on;
    bool is_mismatch; /* of a stall: the ranks have called different collectives */

    /* The controller adds these, which are borrowed and may be NULL. */
    const struct job *job;
    const char *run_directory;
    const struct launch_state *launch_state;
    const struct hosts *hosts; /* of the launch */
    const char *role;          /* likewise */
    const struct plan_heading *plans;
    size_t plan_count;
    const struct exit_report *report;
    uint64_t lost_log_bytes;
    size_t suspect; /* a rank, or NOBODY; `host` is its host, and `message` what was found */
};
