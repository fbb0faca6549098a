/* The state of one attempt. Only attempt.c writes this state. */
#pragma once

#include "base/duration.h"
#include "diagnose/known_errors.h"

#include <stddef.h>

/* Ranks that all end without MPI_Finalize have done their work, and get this long to end. */
#define MPI_LEAVING_TIME (2 * SECOND)

struct rank_end {
    int wait_status;
    bool never_ran;
    bool was_asked;  /* the rank had been told to stop */
    bool was_forced; /* the rank was killed for not stopping */
    enum error_class error_class;
    const struct known_error *known_error; /* or NULL */
    uint64_t signature;                    /* of its error, or 0 */
    bool was_killed_for_memory;
    bool is_uncaught;  /* the hook saw an uncaught exception before the stop */
    bool was_handling; /* the rank was handling an exception, and had not printed it */
    size_t awaited;    /* the rank, from 1, that its error names; or 0 */
    size_t accused;    /* the agent, from 1, at whose address it lost a peer; or 0 */
};

struct rank_state {
    size_t agent;
    size_t order;     /* among the ranks that have ended, from 1; 0 while the rank runs */
    size_t raised_at; /* these two are places, from 1, in the sequence of exceptions and ends */
    size_t ended_at;
    struct rank_end end;
};

struct agent_state {
    enum { AGENT_STARTING, AGENT_READY, AGENT_REFUSED } readiness;
    int refusal_status;
    size_t ranks_alive;
    size_t ranks_planned;
    bool took_ranks_down; /* the agent was lost, or left, while its ranks ran */
    bool is_gone;         /* stopped or lost: the agent sends nothing more */
    bool is_remote;       /* its link crosses a network */
    bool is_unfit;
    bool is_unhealthy;      /* the host has failed the health gate */
    bool ranks_end_at_once; /* none has a handler for SIGTERM, so none uses the grace period */
    bool fell_silent;       /* given up with the link open, so the ranks may still run */
    millis gone_at;
};

enum phase {
    PHASE_DISCOVERING, /* waiting for every agent to be ready */
    PHASE_PLANNING,
    PHASE_WAITING, /* for the other launches to be planned, and for its start_after */
    PHASE_RUNNING,
    PHASE_AWAITING_CAUSE, /* what failed may be a victim, so the culprit gets a moment to show
                             itself */
    PHASE_STOPPING,
    PHASE_OVER,
};

/* When a launch may start. A zeroed value means as soon as all launches are planned. */
struct start_after {
    enum { START_AFTER_NONE, START_AFTER_START, START_AFTER_END } kind;
    size_t launch; /* the launch whose start or end is awaited */
    millis delay;
};

struct launch_state {
    enum phase phase;
    millis deadline;
    struct start_after start_after;
    struct agent_state *agents;
    size_t agent_count;
    size_t agents_awaited; /* neither ready, refused nor gone */
    size_t agents_gone;
    struct rank_state *ranks;
    size_t rank_count; /* 0 until they start */
    size_t ranks_ended;
    size_t exceptions_raised;
    bool has_early_exit;     /* a rank has exited with 0 unasked */
    millis first_early_exit; /* when the first of those ranks did */
    bool was_killed;
    bool has_launcher;
    /* MPI's launcher has ended, or a rank has left while others still use MPI. */
    bool is_mpi_broken;
};

/* The first thing that went wrong. */
struct failure {
    enum {
        FAILURE_NONE,
        FAILURE_START,
        FAILURE_RANK,
        FAILURE_AGENT,
        FAILURE_LAUNCHER,
        FAILURE_HANG,
        FAILURE_MATCH,
        FAILURE_SIGNAL,
        FAILURE_TIME,
        FAILURE_GROWTH, /* nothing is wrong: the next attempt is to have more hosts */
    } kind;
    size_t launch;
    size_t index; /* of the rank or agent; or the signal */
    bool by_scheduler;
};

struct attempt_state {
    struct launch_state *launches;
    size_t launch_count;
    struct failure failure;
    millis failed_at;
};
