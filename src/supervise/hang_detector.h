/* Decides when to look at the ranks, when to warn of a stall, and whether the job is hung. No I/O.
 *
 * The agents' inspection of their ranks serves ps too, so there is one inspection at a time. */
#pragma once

#include "supervise/collective_intervals.h"
#include "supervise/inputs.h"

/* What the supervisor is told with each input. */
struct moment {
    millis now;
    millis idle;         /* since any rank last showed progress, or rankrun was last resumed */
    bool has_held_ranks; /* rankrun itself has just kept the ranks waiting */
    bool is_debugging;   /* a rank is at a breakpoint */
};

enum health { HEALTH_UNKNOWN, HEALTH_PROGRESSING, HEALTH_STALLED };

struct hang_detector {
    const struct job *job;
    struct action_queue *actions;
    millis check_at;   /* NEVER while no rank runs, or without --hang-timeout */
    millis excused_at; /* no silence before this counts */
    struct collective_intervals intervals;
    millis stall_check_at; /* NEVER until a collective is seen, and after a warning */
    bool has_warned;       /* of the present stall */
    bool has_seen_waiting; /* in the latest inspection */
    bool has_looked_for_cause;
    bool was_debugging; /* at the latest input */
    struct inspect inspection;
    millis inspection_began;
    millis inspection_deadline; /* NEVER unless one is under way */
};

struct hang_detector hang_detector_make(const struct job *job, struct action_queue *actions);
void hang_detector_note_start(struct hang_detector *detector, millis now);
/* Takes every input, after the attempt has taken that input. Returns whether the job is hung. */
bool hang_detector_handle(struct hang_detector *detector, const struct input *input,
                          const struct attempt_state *attempt, struct moment moment);
/* As ps shows it, right after an inspection. */
enum health hang_detector_health(const struct hang_detector *detector, struct moment moment);
/* The attempt is over. */
void hang_detector_stop(struct hang_detector *detector);
millis hang_detector_deadline(const struct hang_detector *detector);
