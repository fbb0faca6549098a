/* Decides whether a run goes on in another Slurm allocation. No I/O. */
#pragma once

#include "supervise/blame.h"

enum { MOST_IDLE_ALLOCATIONS = 3 };

/* What Slurm says of the batch job, when its ranks have ended. */
enum job_state {
    JOB_STATE_UNKNOWN, /* Slurm does not answer */
    JOB_STATE_RUNNING,
    JOB_STATE_CANCELLED,
    JOB_STATE_TIMED_OUT,
    JOB_STATE_PREEMPTED,
    JOB_STATE_NODE_FAILED,
    JOB_STATE_REQUEUED,
};

struct allocation_result {
    struct outcome outcome;
    enum job_state job_state;
    bool until_done;
    bool may_requeue;    /* rankrun has submitted the job, and Slurm lets the job be requeued */
    bool is_stop_wanted; /* by "rankrun stop" */
    bool was_warned; /* Slurm has sent the ranks a signal, on which a program may save and exit */
    bool has_dead_node;
    bool has_unhealthy_node;   /* which is why the ranks have failed, or could not start */
    unsigned idle_allocations; /* in a row without progress, this one included */
};

struct continuation {
    enum {
        CONTINUATION_NONE,
        CONTINUATION_BY_SLURM, /* which has requeued the job */
        CONTINUATION_WANTED,   /* by a successor, or else by a requeue */
        CONTINUATION_GIVEN_UP, /* for lack of progress */
    } kind;
    const char *why; /* that the allocation has ended; NULL with NONE */
};

struct continuation continuation_decide(const struct allocation_result *result);
