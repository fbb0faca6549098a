/* Says how an attempt has ended, and whose fault that was. blame.c lists the rules. */
#pragma once

#include "diagnose/stall.h"
#include "job/bounds.h"
#include "supervise/recovery.h"
#include "supervise/state.h"

enum cause_kind {
    CAUSE_NONE,
    CAUSE_EXIT,
    CAUSE_SIGNAL,
    CAUSE_OUT_OF_MEMORY,
    CAUSE_HANG,
    CAUSE_MATCH, /* of --fail-on */
    CAUSE_LEFT_EARLY,
    CAUSE_HOST_LOST,
    CAUSE_LAUNCHER_LOST,
    CAUSE_START
};

/* Why a rank is named after a failure. blame.c lists the rules. */
enum basis {
    BASIS_OWN_FAILURE,
    BASIS_EARLY_EXIT,
    BASIS_NAMED_BY_PEER,
    BASIS_PRINTED_ERROR,
    BASIS_COLLECTIVES,
    BASIS_SILENCE,
    BASIS_NONE, /* no rank is named, as all that failed are victims */
};

struct outcome {
    enum { OUTCOME_SUCCEEDED, OUTCOME_FAILED, OUTCOME_STOPPED } status;
    int exit_code;
    int stop_signal; /* if it was stopped */
    enum { STOPPED_BY_USER, STOPPED_BY_SCHEDULER, STOPPED_BY_TIME } stopped_by;
    enum cause_kind cause;
    size_t launch;
    size_t rank;    /* or NOBODY */
    size_t agent;   /* or NOBODY */
    size_t witness; /* unless the basis is the rank's own failure, the victim whose error tells the
                       most */
    enum basis basis;
    bool is_guess;
    bool is_cut_off; /* every other host fell silent at once, so this machine is the suspect */
};

struct outcome outcome_classify(const struct attempt_state *attempt);
/* Names the rank that holds the launch up. That applies after a hang, and where the errors name no
 * rank. */
void outcome_consider_stall(struct outcome *outcome, const struct attempt_state *attempt,
                            size_t launch, const struct stall *stall);

/* For a failure in that launch. */
enum explanation outcome_explanation(const struct outcome *outcome,
                                     const struct launch_state *launch);

/* As a shell reports it. */
int rank_exit_code(const struct rank_state *rank);
/* The rank's error may be the consequence of another rank's. */
bool rank_may_be_victim(const struct rank_state *rank);
bool rank_failed_by_itself(const struct rank_state *rank);
/* By a signal such as SIGSEGV. */
bool rank_crashed(const struct rank_state *rank);
/* Whether the rank had the same error as the other, even if the rank was then stopped. */
bool rank_failed_like(const struct rank_state *rank, const struct rank_state *other);
/* Whether two or more remote hosts, and all of them, fell silent at about the time of
 * the failure. */
bool attempt_was_cut_off(const struct attempt_state *attempt);
/* Whether the rank has failed as the one that is named has. */
bool outcome_is_shared_by(const struct outcome *outcome, const struct launch_state *launch,
                          size_t rank);
