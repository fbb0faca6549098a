#include "supervise/supervisor.h"

#include "base/status.h"
#include "supervise/attempt.h"

#include <stdlib.h>

#define SLOW_START (10 * SECOND)
#define SLOW_STOP (2 * SECOND)
/* Engines and logs normally need a millisecond. */
#define ENGINE_EXIT_TIME (2 * SECOND)
#define LOG_FINISHING_TIME (2 * SECOND)
/* How long the last writes may take after a signal. With no signal there is no limit. */
#define LAST_WRITE_TIME (5 * SECOND)

static void act(struct supervisor *supervisor, enum action_kind kind)
{
    action_queue_add(&supervisor->actions, (struct action){.kind = kind});
}

static void publish(struct supervisor *supervisor, struct run_event event)
{
    action_queue_publish(&supervisor->actions, event);
}

static void enter(struct supervisor *supervisor, enum run_phase phase, millis longest)
{
    supervisor->phase = phase;
    supervisor->phase_deadline = longest == NEVER ? NEVER : supervisor->moment.now + longest;
}

const struct attempt_state *supervisor_attempt(const struct supervisor *supervisor)
{
    return attempt_state(supervisor->attempt);
}

/* A host that refuses a restart has served before, so it counts as lost. */
struct outcome supervisor_outcome(const struct supervisor *supervisor)
{
    struct outcome outcome = outcome_classify(supervisor_attempt(supervisor));
    if (!supervisor->attempts_started || supervisor->has_ranks || outcome.agent == NOBODY)
        return outcome;
    return (struct outcome){.status = OUTCOME_FAILED,
                            .exit_code = STATUS_OWN_FAILURE,
                            .cause = CAUSE_HOST_LOST,
                            .launch = outcome.launch,
                            .rank = NOBODY,
                            .agent = outcome.agent};
}

static void begin_attempt(struct supervisor *supervisor)
{
    const struct job *job = supervisor->job;
    const struct membership *membership = &supervisor->membership;
    attempt_destroy(supervisor->attempt);
    supervisor->attempt = attempt_create(job->start_timeout, job->grace, &supervisor->actions);
    for (size_t i = 0; i < membership->count; i++)
        attempt_add_launch(supervisor->attempt, membership->roles[i].hosts.count,
                           membership->roles[i].start_after, supervisor->moment.now);
    supervisor->has_ranks = supervisor->has_told_of_stop = supervisor->goes_on = false;
    supervisor->slow_note_at = supervisor->moment.now + SLOW_START;
    enter(supervisor, RUN_ATTEMPTING, NEVER);
    act(supervisor, ACTION_LAUNCH);
}

static void note_start(struct supervisor *supervisor, size_t launch)
{
    publish(supervisor, (struct run_event){.kind = EVENT_LAUNCH_STARTED, .launch = launch});
    hang_detector_note_start(&supervisor->hang_detector, supervisor->moment.now);
    if (supervisor->has_ranks)
        return;
    publish(supervisor,
            (struct run_event){.kind = EVENT_STARTED, .attempt = supervisor->attempts_started++});
    supervisor->has_ranks = true;
    supervisor->ranks_started = supervisor->moment.now;
}

/* A failed job's stop is mentioned only if it takes long. */
static void note_stop(struct supervisor *supervisor, int number)
{
    const struct attempt_state *attempt = supervisor_attempt(supervisor);
    struct failure failure = attempt->failure;
    if (supervisor->has_told_of_stop)
        return;
    supervisor->slow_note_at = NEVER;
    supervisor->has_told_of_stop = failure.kind != FAILURE_NONE;
    if (failure.kind == FAILURE_NONE || attempt->launches[failure.launch].rank_count == 0)
        return;
    if (failure.kind == FAILURE_TIME || failure.kind == FAILURE_SIGNAL)
        publish(supervisor,
                (struct run_event){.kind = EVENT_STOPPING, .failure = failure, .signal = number});
    else
        supervisor->slow_note_at = supervisor->moment.now + SLOW_STOP;
}

static void note_slowness(struct supervisor *supervisor)
{
    const struct attempt_state *attempt = supervisor_attempt(supervisor);
    size_t slowest = 0;
    for (size_t i = 1; i < attempt->launch_count; i++)
        slowest = attempt->launches[i].phase < attempt->launches[slowest].phase ? i : slowest;
    enum phase phase = attempt->launches[slowest].phase;
    supervisor->slow_note_at = NEVER;
    if (phase <= PHASE_PLANNING || phase == PHASE_STOPPING)
        publish(supervisor, (struct run_event){.kind = phase == PHASE_STOPPING ? EVENT_SLOW_STOP
                                                                               : EVENT_SLOW_START,
                                               .launch = slowest});
}

static void pass_to_attempt(struct supervisor *supervisor, const struct input *input)
{
    size_t first = supervisor->actions.count;
    bool is_killing = false;
    attempt_handle(supervisor->attempt, input, supervisor->moment.now);
    for (size_t i = first, end = supervisor->actions.count; i < end; i++) {
        struct action action = supervisor->actions.items[i];
        if (action.kind == ACTION_START)
            note_start(supervisor, action.launch);
        else if (action.kind == ACTION_STOP)
            note_stop(supervisor, action.signal);
        is_killing = is_killing || action.kind == ACTION_KILL;
    }
    if (is_killing)
        publish(supervisor, (struct run_event){.kind = EVENT_KILLING});
}

static void handle_in_attempt(struct supervisor *supervisor, const struct input *input)
{
    pass_to_attempt(supervisor, input);
    if (attempt_is_over(supervisor->attempt)) {
        supervisor->slow_note_at = NEVER;
        hang_detector_stop(&supervisor->hang_detector);
        act(supervisor, ACTION_WIND_UP);
        if (attempt_may_have_obeyed_scheduler(supervisor->attempt))
            act(supervisor, ACTION_ASK_SCHEDULER);
        enter(supervisor, RUN_AWAITING_ENGINES, ENGINE_EXIT_TIME);
    }
    if (input->kind == INPUT_DEADLINE && supervisor->moment.now >= supervisor->slow_note_at)
        note_slowness(supervisor);
    if (supervisor->phase == RUN_ATTEMPTING &&
        hang_detector_handle(&supervisor->hang_detector, input, supervisor_attempt(supervisor),
                             supervisor->moment))
        pass_to_attempt(supervisor, &(struct input){.kind = INPUT_HANG});
}

/* No spare can help while it is this machine that is cut off, so no host counts as unfit then. */
static void list_unfit_hosts(struct supervisor *supervisor)
{
    const struct attempt_state *attempt = supervisor_attempt(supervisor);
    struct strv *unfit = &supervisor->unfit_hosts;
    strv_free(unfit);
    for (size_t role = 0; role < attempt->launch_count; role++)
        for (size_t i = 0; i < attempt->launches[role].agent_count; i++)
            if (attempt->launches[role].agents[i].is_unfit)
                strv_add(unfit, supervisor->membership.roles[role].hosts.items[i].label);
    if (supervisor->has_ranks)
        supervisor->hosts_cut_off = attempt_was_cut_off(attempt) ? unfit->count : 0;
    if (unfit->count < supervisor->hosts_cut_off)
        supervisor->hosts_cut_off = 0;
    if (supervisor->hosts_cut_off)
        strv_free(unfit);
}

/* A lost host's ranks may still be in their grace period. A new agent on that host waits for them,
 * but a spare's agent cannot. */
static bool may_have_old_ranks(const struct supervisor *supervisor)
{
    const struct attempt_state *attempt = supervisor_attempt(supervisor);
    bool uses_spare = membership_can_replace(&supervisor->membership, &supervisor->unfit_hosts);
    for (const struct launch_state *launch = attempt->launches;
         launch < attempt->launches + attempt->launch_count; launch++) {
        if (launch->ranks_ended < launch->rank_count && uses_spare)
            return true;
        for (size_t i = 0; launch->rank_count && i < launch->agent_count; i++)
            if (launch->agents[i].fell_silent && launch->agents[i].ranks_planned)
                return true;
    }
    return false;
}

static struct next_step follow_failure(struct supervisor *supervisor, const char *blamed_host)
{
    struct next_step step = recovery_after_failure(
        &supervisor->recovery,
        (struct attempt_failure){supervisor->moment.now - supervisor->ranks_started, blamed_host,
                                 may_have_old_ranks(supervisor)});
    publish(supervisor, (struct run_event){.kind = EVENT_FAILED,
                                           .attempt = supervisor->attempts_started - 1,
                                           .goes_on = step.goes_on});
    publish(supervisor,
            (struct run_event){.kind = step.goes_on ? EVENT_RESTARTING : EVENT_NO_RESTART_LEFT,
                               .attempt = supervisor->recovery.restarts,
                               .delay = step.delay});
    return step;
}

static struct next_step follow_failed_restart(struct supervisor *supervisor)
{
    bool uses_spare = membership_can_replace(&supervisor->membership, &supervisor->unfit_hosts);
    struct next_step step =
        recovery_after_failed_restart(&supervisor->recovery, uses_spare, supervisor->moment.now);
    if (!step.goes_on) {
        publish(supervisor,
                (struct run_event){.kind = EVENT_FAILED, .attempt = supervisor->attempts_started});
        publish(supervisor, (struct run_event){.kind = EVENT_HOST_WAIT_OVER});
    } else if (uses_spare || supervisor->recovery.failed_restarts == 1) {
        publish(supervisor,
                (struct run_event){.kind = EVENT_RESTART_FAILED, .goes_on = uses_spare});
    }
    return step;
}

static struct next_step choose_next_step(struct supervisor *supervisor,
                                         struct conclusion conclusion)
{
    if (!conclusion.has_failed)
        return (struct next_step){0};
    list_unfit_hosts(supervisor);
    /* A job that cannot start even once is refused, and would be again. */
    bool may_restart =
        supervisor->job->restarts && supervisor->attempts_started && !supervisor->stop_status;
    bool has_lost_joined_host = job_is_joined(supervisor->job) &&
                                (conclusion.has_lost_joined_host || supervisor->unfit_hosts.count ||
                                 supervisor->hosts_cut_off);
    if (may_restart && !has_lost_joined_host)
        return supervisor->has_ranks ? follow_failure(supervisor, conclusion.blamed_host)
                                     : follow_failed_restart(supervisor);
    publish(supervisor,
            (struct run_event){.kind = EVENT_FAILED,
                               .attempt = supervisor->attempts_started - supervisor->has_ranks});
    if (may_restart)
        publish(supervisor, (struct run_event){.kind = EVENT_JOINED_HOST_LOST});
    return (struct next_step){0};
}

/* Agents that --preload has kept are of use only on the same hosts. */
static void begin_clearing(struct supervisor *supervisor)
{
    if (supervisor->goes_on && supervisor->stop_status) {
        supervisor->goes_on = false;
        act(supervisor, ACTION_REPORT_STOP);
    }
    if (!supervisor->goes_on || supervisor->unfit_hosts.count ||
        (supervisor->suspect_host && membership_has_spares(&supervisor->membership)))
        act(supervisor, ACTION_DISMISS_IDLE_AGENTS);
    enter(supervisor, RUN_CLEARING, CLEARING_TIME);
}

static void on_concluded(struct supervisor *supervisor, struct conclusion conclusion)
{
    struct next_step step = choose_next_step(supervisor, conclusion);
    supervisor->goes_on = step.goes_on;
    supervisor->suspect_host = step.suspects_host ? supervisor->recovery.blamed_host : NULL;
    if (step.goes_on && step.delay)
        enter(supervisor, RUN_BACKING_OFF, step.delay);
    else
        begin_clearing(supervisor);
}

static void end_clearing(struct supervisor *supervisor)
{
    if (supervisor->goes_on && supervisor->stop_status) {
        begin_clearing(supervisor);
    } else if (supervisor->goes_on) {
        membership_replace(&supervisor->membership, &supervisor->unfit_hosts,
                           supervisor->suspect_host, &supervisor->actions);
        begin_attempt(supervisor);
    } else {
        act(supervisor, ACTION_FINISH_LOGS);
        enter(supervisor, RUN_FINISHING_LOGS, LOG_FINISHING_TIME);
    }
}

static millis time_to_write(const struct supervisor *supervisor)
{
    return supervisor->was_signalled ? LAST_WRITE_TIME : NEVER;
}

static void begin_flushing(struct supervisor *supervisor)
{
    publish(supervisor, (struct run_event){.kind = EVENT_LAST_SCREEN});
    act(supervisor, ACTION_PRINT_RESULT);
    enter(supervisor, RUN_FLUSHING, time_to_write(supervisor));
}

static void end_finishing_logs(struct supervisor *supervisor)
{
    if (supervisor->was_signalled) /* the last screen must not wait behind the backlog */
        act(supervisor, ACTION_SKIP_BACKLOG);
    publish(supervisor, (struct run_event){.kind = EVENT_ENDED,
                                           .attempt = supervisor->attempts_started -
                                                      (supervisor->attempts_started > 0),
                                           .stop_status = supervisor->stop_status});
    if (supervisor->job->detach)
        enter(supervisor, RUN_SAVING_RECORD, LAST_WRITE_TIME);
    else
        begin_flushing(supervisor);
}

/* `is_fulfilled` is false if the deadline or a signal has ended the wait. */
static void end_wait(struct supervisor *supervisor, bool is_fulfilled)
{
    switch (supervisor->phase) {
    case RUN_AWAITING_ENGINES:
        act(supervisor, ACTION_CONCLUDE);
        enter(supervisor, RUN_CONCLUDING, NEVER);
        break;
    case RUN_BACKING_OFF:
        begin_clearing(supervisor);
        break;
    case RUN_CLEARING:
        end_clearing(supervisor);
        break;
    case RUN_FINISHING_LOGS:
        end_finishing_logs(supervisor);
        break;
    case RUN_SAVING_RECORD:
        begin_flushing(supervisor);
        break;
    case RUN_FLUSHING:
        if (is_fulfilled)
            act(supervisor, ACTION_REPORT_LOSSES);
        enter(supervisor, is_fulfilled ? RUN_REPORTING_LOSSES : RUN_DONE,
              time_to_write(supervisor));
        break;
    case RUN_REPORTING_LOSSES:
        enter(supervisor, RUN_DONE, NEVER);
        break;
    default:
        break;
    }
}

/* A signal cuts short every wait but RUN_CLEARING, which keeps the promise that nothing is left. */
static void handle_outside_attempt(struct supervisor *supervisor, const struct input *input)
{
    bool is_signal = input->kind == INPUT_SIGNAL && !input->is_request;
    bool is_due =
        input->kind == INPUT_DEADLINE && supervisor->moment.now >= supervisor->phase_deadline;
    bool is_late_news =
        input->kind == INPUT_HOST_UNFIT || (input->kind == INPUT_SIGNAL && input->by_scheduler);
    if (is_late_news && supervisor->phase <= RUN_CONCLUDING)
        pass_to_attempt(supervisor, input);
    if (input->kind == INPUT_CONCLUDED && supervisor->phase == RUN_CONCLUDING)
        on_concluded(supervisor, input->conclusion);
    else if (input->kind == INPUT_WAIT_OVER)
        end_wait(supervisor, true);
    else if (is_due || (is_signal && supervisor->phase != RUN_CLEARING) ||
             (supervisor->stop_status && supervisor->phase == RUN_BACKING_OFF))
        end_wait(supervisor, false);
}

void supervisor_handle(struct supervisor *supervisor, const struct input *input,
                       struct moment moment)
{
    supervisor->moment = moment;
    if (!supervisor->stop_status && input->kind == INPUT_SIGNAL)
        supervisor->stop_status = STATUS_SIGNAL_BASE + (int)input->index;
    if (!supervisor->stop_status && input->kind == INPUT_TIME_UP)
        supervisor->stop_status = STATUS_TIME_UP;
    if (input->kind == INPUT_WARNED)
        supervisor->warned_at = moment.now;
    if (input->kind == INPUT_SIGNAL && !input->is_request)
        supervisor->was_signalled = true;
    if (supervisor->phase == RUN_ATTEMPTING)
        handle_in_attempt(supervisor, input);
    else
        handle_outside_attempt(supervisor, input);
    if (input->kind == INPUT_RANKS_ASKED && supervisor->phase != RUN_ATTEMPTING)
        act(supervisor, ACTION_ANSWER_PS);
}

millis supervisor_deadline(const struct supervisor *supervisor)
{
    if (supervisor->phase != RUN_ATTEMPTING)
        return supervisor->phase == RUN_DONE ? NEVER : supervisor->phase_deadline;
    return min_millis(min_millis(attempt_deadline(supervisor->attempt), supervisor->slow_note_at),
                      hang_detector_deadline(&supervisor->hang_detector));
}

void supervisor_begin(struct supervisor *supervisor, const struct job *job,
                      struct membership membership, millis now)
{
    *supervisor =
        (struct supervisor){.job = job,
                            .moment.now = now,
                            .membership = membership,
                            .recovery.job = job,
                            .hang_detector = hang_detector_make(job, &supervisor->actions)};
    begin_attempt(supervisor);
}

void supervisor_free(struct supervisor *supervisor)
{
    attempt_destroy(supervisor->attempt);
    membership_free(&supervisor->membership);
    recovery_free(&supervisor->recovery);
    strv_free(&supervisor->unfit_hosts);
    free(supervisor->actions.items);
}
