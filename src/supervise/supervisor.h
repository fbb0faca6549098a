/* The run's state machine, from the first agent to the last flush: inputs in, actions out, and no
 * I/O. Every wait is a phase. docs/architecture.md has the diagram. */
#pragma once

#include "supervise/blame.h"
#include "supervise/hang_detector.h"
#include "supervise/membership.h"
#include "supervise/recovery.h"

enum run_phase {
    RUN_ATTEMPTING,
    RUN_AWAITING_ENGINES,   /* for the engines' processes to end, as their last words may explain a
                               failure */
    RUN_AWAITING_SCHEDULER, /* for its answer to ACTION_ASK_SCHEDULER */
    RUN_CONCLUDING,         /* for INPUT_CONCLUDED */
    RUN_CHECKING_HOSTS,     /* for the deep check */
    RUN_BACKING_OFF,
    RUN_AWAITING_HOSTS, /* for enough hosts to be present, and for old ranks to be gone */
    RUN_CLEARING,       /* for dismissed agents and launchers to be gone */
    RUN_FINISHING_LOGS, /* for the ranks' logs, and after a signal for the console's backlog */
    RUN_SAVING_RECORD,  /* only with --detach: writing run.json frees room for the last screen */
    RUN_FLUSHING,       /* for all output */
    RUN_REPORTING_LOSSES,
    RUN_DONE,
};

/* Other modules only read the supervisor. The hang detector points into it, so it must not move. */
struct supervisor {
    const struct job *job;
    enum run_phase phase;
    millis phase_deadline;
    struct moment moment;
    struct action_queue actions;
    struct membership membership;
    struct recovery recovery;
    struct hang_detector hang_detector;
    uint32_t attempts_started; /* those in which ranks have started */
    bool has_ever_started;     /* in this process, or under an earlier first host */
    uint32_t growths;          /* attempts that were stopped to take more hosts in */
    millis returned_at;        /* when an absent host last came back */
    int stop_status;           /* 0 until something tells the run to stop */
    bool was_signalled;
    millis warned_at; /* of the latest INPUT_WARNED; 0 if there was none */

    /* Of the latest attempt: */
    struct attempt *attempt;
    bool has_ranks;
    millis ranks_started;
    millis slow_note_at;
    bool has_told_of_stop;

    /* For the next attempt: */
    bool goes_on;
    millis restart_at;
    bool has_other_hosts;
    bool has_told_of_wait;
    bool has_told_of_old_ranks;
    /* How many hosts fell silent at once, which suggests that this machine is cut off. The count is
     * 0 once a host answers. */
    size_t hosts_cut_off;
};

/* The history of a joined job, when this process takes over from a lost first host. */
struct takeover {
    bool is_takeover;
    uint32_t used_restarts;
};

/* Takes over the membership, and asks for the first attempt. */
void supervisor_begin(struct supervisor *supervisor, const struct job *job,
                      struct membership membership, struct takeover takeover, millis now);
void supervisor_free(struct supervisor *supervisor);

void supervisor_handle(struct supervisor *supervisor, const struct input *input,
                       struct moment moment);
/* When the supervisor wants INPUT_DEADLINE, or NEVER. */
millis supervisor_deadline(const struct supervisor *supervisor);
const struct attempt_state *supervisor_attempt(const struct supervisor *supervisor);
/* For the latest attempt, once that is over. outcome_consider_stall adds the suspect of a hang. */
struct outcome supervisor_outcome(const struct supervisor *supervisor);
