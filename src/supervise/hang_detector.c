#include "supervise/hang_detector.h"

/* Each time is a little longer than the agent's own limit for that inspection. */
#define USAGE_TIME (2 * SECOND)
#define STACKS_TIME (10 * SECOND)
/* A job without collectives counts as progressing for this long after any output. */
#define RECENT_OUTPUT (10 * SECOND)

struct hang_detector hang_detector_make(const struct job *job, struct action_queue *actions)
{
    return (struct hang_detector){.job = job,
                                  .actions = actions,
                                  .check_at = NEVER,
                                  .stall_check_at = NEVER,
                                  .inspection_deadline = NEVER};
}

static void act(const struct hang_detector *detector, enum action_kind kind)
{
    action_queue_add(detector->actions,
                     (struct action){.kind = kind, .inspect = detector->inspection});
}

void hang_detector_note_start(struct hang_detector *detector, millis now)
{
    if (detector->job->hang_timeout)
        detector->check_at = now + detector->job->hang_timeout;
}

static millis last_progress(const struct hang_detector *detector, struct moment moment)
{
    return moment.now - min_millis(moment.idle, moment.now - detector->excused_at);
}

static void inspect(struct hang_detector *detector, enum inspection_depth depth, millis now)
{
    if (detector->inspection_deadline != NEVER && detector->inspection.depth >= depth)
        return;
    detector->inspection = (struct inspect){detector->inspection.id + 1, depth};
    detector->inspection_began = now;
    detector->has_seen_waiting = false;
    detector->inspection_deadline = now + (depth == INSPECT_USAGE ? USAGE_TIME : STACKS_TIME);
    act(detector, ACTION_INSPECT);
}

static bool has_phase(const struct attempt_state *attempt, enum phase phase)
{
    for (size_t i = 0; i < attempt->launch_count; i++)
        if (attempt->launches[i].phase == phase)
            return true;
    return false;
}

static bool is_running(const struct attempt_state *attempt)
{
    return has_phase(attempt, PHASE_RUNNING) && attempt->failure.kind == FAILURE_NONE;
}

static void check_progress(struct hang_detector *detector, const struct attempt_state *attempt,
                           struct moment moment)
{
    const struct job *job = detector->job;

    /* A change to the progress file is heard of only at the agent's next look. */
    millis due = last_progress(detector, moment) + job->hang_timeout +
                 (job->progress_file ? job_progress_interval(job) : 0);
    detector->check_at = is_running(attempt) && due > moment.now ? due : NEVER;
    if (!is_running(attempt) || due > moment.now)
        return;
    action_queue_publish(detector->actions, (struct run_event){.kind = EVENT_HANG_TIMEOUT});
    inspect(detector, INSPECT_HANG, moment.now);
}

static void close_inspection(struct hang_detector *detector)
{
    detector->inspection_deadline = NEVER;
    act(detector, ACTION_CLOSE_INSPECTION);
    act(detector, ACTION_ANSWER_PS);
}

static bool judge(struct hang_detector *detector, bool is_complete, struct moment moment)
{
    /* Output may have been on its way, behind an outage or while rankrun was suspended. */
    bool has_progressed = last_progress(detector, moment) >= detector->inspection_began;
    if (is_complete && !has_progressed) {
        action_queue_publish(
            detector->actions,
            (struct run_event){.kind = EVENT_STALLED, .delay = detector->job->hang_timeout});
        return true;
    }
    action_queue_publish(
        detector->actions,
        (struct run_event){.kind = has_progressed ? EVENT_STALL_ENDED : EVENT_STALL_UNCLEAR});

    detector->excused_at = moment.now;
    hang_detector_note_start(detector, moment.now);
    return false;
}

static millis stall_length(const struct hang_detector *detector, millis now)
{
    return detector->intervals.has_begun ? now - detector->intervals.last_advance : 0;
}

static bool is_overdue(const struct hang_detector *detector, millis now)
{
    return stall_length(detector, now) >= collective_intervals_overdue_time(&detector->intervals);
}

static void note_advance(struct hang_detector *detector, millis now)
{
    if (detector->has_warned)
        action_queue_publish(detector->actions, (struct run_event){.kind = EVENT_STALL_ENDED});
    detector->has_warned = false;
    collective_intervals_note_advance(&detector->intervals, now);
    detector->stall_check_at = now + collective_intervals_warning_time(&detector->intervals);
}

/* A job that has finished its collectives may go on for days, so the looks grow rarer. */
static void check_for_stall(struct hang_detector *detector, const struct attempt_state *attempt,
                            millis now)
{
    detector->stall_check_at =
        is_running(attempt) ? now + min_millis(stall_length(detector, now) / 2, 5 * MINUTE) : NEVER;
    if (is_running(attempt))
        inspect(detector, INSPECT_STACKS, now);
}

static void warn_if_due(struct hang_detector *detector, size_t launch, struct moment moment)
{
    millis length = stall_length(detector, moment.now);
    if (detector->has_warned || moment.has_held_ranks ||
        length < collective_intervals_warning_time(&detector->intervals))
        return;
    detector->has_warned = true;
    detector->stall_check_at = NEVER;
    action_queue_publish(detector->actions, (struct run_event){.kind = EVENT_STALLED,
                                                               .launch = launch,
                                                               .delay = length,
                                                               .goes_on = true});
}

/* Where no rank waits for another, all may be stuck alike, as on a file server. But the training
 * may also be over. */
static bool may_all_be_stuck(const struct hang_detector *detector,
                             const struct attempt_state *attempt, struct moment moment)
{
    for (size_t i = 0; i < attempt->launch_count; i++)
        if (attempt->launches[i].phase == PHASE_RUNNING && attempt->launches[i].ranks_ended)
            return false;
    return collective_intervals_are_known(&detector->intervals) &&
           moment.idle + SECOND >= collective_intervals_warning_time(&detector->intervals);
}

static bool end_inspection(struct hang_detector *detector, const struct attempt_state *attempt,
                           bool is_answered, struct moment moment)
{
    close_inspection(detector);
    if (!is_running(attempt))
        return false;
    if (detector->inspection.depth == INSPECT_HANG)
        return judge(detector, is_answered, moment);
    if (detector->inspection.depth == INSPECT_STACKS && may_all_be_stuck(detector, attempt, moment))
        warn_if_due(detector, 0, moment);
    return false;
}

static void answer_ps(struct hang_detector *detector, const struct attempt_state *attempt,
                      enum inspection_depth depth, millis now)
{
    /* A new inspection would replace what the last one has found of the cause. */
    if (attempt->failure.kind != FAILURE_NONE)
        act(detector, ACTION_ANSWER_PS);
    else
        inspect(detector, is_overdue(detector, now) ? INSPECT_STACKS : depth, now);
}

/* The time at a breakpoint is no stall, and teaches nothing about the job's usual pauses. */
static void excuse_debugging(struct hang_detector *detector, struct moment moment)
{
    bool is_excused = moment.is_debugging || detector->was_debugging;
    detector->was_debugging = moment.is_debugging;
    if (!is_excused)
        return;
    detector->excused_at = detector->intervals.last_advance = moment.now;
    detector->has_warned = false;
    if (detector->intervals.has_begun)
        detector->stall_check_at =
            moment.now + collective_intervals_warning_time(&detector->intervals);
}

bool hang_detector_handle(struct hang_detector *detector, const struct input *input,
                          const struct attempt_state *attempt, struct moment moment)
{
    bool is_answered = input->kind == INPUT_RANKS_ANSWERED;
    bool is_deadline = input->kind == INPUT_DEADLINE;
    excuse_debugging(detector, moment);
    if (has_phase(attempt, PHASE_AWAITING_CAUSE) && !detector->has_looked_for_cause) {
        /* The victims may have waited for a rank that is still there. */
        detector->has_looked_for_cause = true;
        inspect(detector, INSPECT_STACKS, moment.now);
    }
    if (input->kind == INPUT_COLLECTIVES_ADVANCED && is_running(attempt)) {
        note_advance(detector, moment.now);
    } else if (input->kind == INPUT_WAITING_SEEN && is_running(attempt)) {
        detector->has_seen_waiting = true;
        warn_if_due(detector, input->launch, moment);
    } else if (input->kind == INPUT_RANKS_ASKED) {
        answer_ps(detector, attempt, (enum inspection_depth)input->index, moment.now);
    } else if (detector->inspection_deadline != NEVER &&
               (is_answered || (is_deadline && moment.now >= detector->inspection_deadline))) {
        return end_inspection(detector, attempt, is_answered, moment);
    } else if (is_deadline && moment.now >= detector->check_at) {
        check_progress(detector, attempt, moment);
    } else if (is_deadline && moment.now >= detector->stall_check_at) {
        check_for_stall(detector, attempt, moment.now);
    }
    return false;
}

enum health hang_detector_health(const struct hang_detector *detector, struct moment moment)
{
    if (detector->has_warned || (detector->has_seen_waiting && is_overdue(detector, moment.now)))
        return HEALTH_STALLED;
    bool is_advancing = detector->intervals.has_begun && !is_overdue(detector, moment.now);
    return is_advancing || moment.idle < RECENT_OUTPUT ? HEALTH_PROGRESSING : HEALTH_UNKNOWN;
}

void hang_detector_stop(struct hang_detector *detector)
{
    detector->check_at = detector->stall_check_at = NEVER;
    detector->intervals = (struct collective_intervals){0};
    detector->has_warned = detector->has_looked_for_cause = false;
    if (detector->inspection_deadline != NEVER)
        close_inspection(detector);
}

millis hang_detector_deadline(const struct hang_detector *detector)
{
    return min_millis(min_millis(detector->check_at, detector->stall_check_at),
                      detector->inspection_deadline);
}
