#include "supervise/supervisor.h"

#include "base/status.h"
#include "supervise/attempt.h"
#include "supervise/next_attempt.h"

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
    if (!supervisor->has_ever_started || supervisor->has_ranks || outcome.agent == NOBODY)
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
    struct membership *membership = &supervisor->membership;
    membership_choose(membership, &supervisor->actions);
    attempt_destroy(supervisor->attempt);
    supervisor->attempt = attempt_create(job->start_timeout, job->grace, &supervisor->actions);
    for (size_t i = 0; i < membership->count; i++)
        attempt_add_launch(supervisor->attempt, membership->roles[i].hosts.count,
                           membership->roles[i].start_after, supervisor->moment.now);
    supervisor->has_ranks = supervisor->goes_on = false;
    supervisor->has_told_of_stop = supervisor->has_told_of_old_ranks = false;
    supervisor->slow_note_at = supervisor->moment.now + SLOW_START;
    enter(supervisor, RUN_ATTEMPTING, NEVER);
    act(supervisor, ACTION_LAUNCH);
}

static void note_start(struct supervisor *supervisor, size_t launch)
{
    const struct launch_state *state = &supervisor_attempt(supervisor)->launches[launch];
    for (size_t i = 0; i < state->agent_count; i++)
        membership_note_ranks(&supervisor->membership, launch, i,
                              (uint32_t)state->agents[i].ranks_planned);
    publish(supervisor, (struct run_event){.kind = EVENT_LAUNCH_STARTED, .launch = launch});
    hang_detector_note_start(&supervisor->hang_detector, supervisor->moment.now);
    if (supervisor->has_ranks)
        return;
    publish(supervisor,
            (struct run_event){.kind = EVENT_STARTED, .attempt = supervisor->attempts_started++});
    supervisor->has_ranks = supervisor->has_ever_started = true;
    supervisor->has_told_of_wait = false;
    recovery_note_start(&supervisor->recovery);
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
    supervisor->growths += failure.kind == FAILURE_GROWTH;
    if (failure.kind == FAILURE_TIME || failure.kind == FAILURE_SIGNAL ||
        failure.kind == FAILURE_GROWTH)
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

/* A host that only stands by must not count towards a larger size once it is lost. */
static bool is_loss_of_idle_host(const struct supervisor *supervisor, const struct input *input)
{
    const struct launch_state *launch = &supervisor_attempt(supervisor)->launches[input->launch];
    return input->kind == INPUT_HOST_UNFIT && job_is_elastic(supervisor->job) &&
           launch->phase == PHASE_RUNNING && launch->agents[input->index].ranks_planned == 0;
}

static void handle_in_attempt(struct supervisor *supervisor, const struct input *input)
{
    if (is_loss_of_idle_host(supervisor, input))
        next_attempt_leave_out(supervisor, input->launch, input->index);
    else
        pass_to_attempt(supervisor, input);
    if (attempt_is_over(supervisor->attempt)) {
        supervisor->slow_note_at = NEVER;
        hang_detector_stop(&supervisor->hang_detector);
        act(supervisor, ACTION_WIND_UP);
        if (attempt_may_have_obeyed_scheduler(supervisor->attempt))
            act(supervisor, ACTION_ASK_SCHEDULER);
        enter(supervisor, RUN_AWAITING_ENGINES, ENGINE_EXIT_TIME);
    }
    /* A fetch reports its own progress, and --start-timeout does not limit it. */
    if (input->kind == INPUT_AGENT_FETCHING && supervisor->slow_note_at != NEVER)
        supervisor->slow_note_at = supervisor->moment.now + SLOW_START;
    if (input->kind == INPUT_DEADLINE && supervisor->moment.now >= supervisor->slow_note_at)
        note_slowness(supervisor);
    if (supervisor->phase == RUN_ATTEMPTING &&
        hang_detector_handle(&supervisor->hang_detector, input, supervisor_attempt(supervisor),
                             supervisor->moment))
        pass_to_attempt(supervisor, &(struct input){.kind = INPUT_HANG});
}

static void begin_clearing(struct supervisor *supervisor)
{
    if (supervisor->goes_on && supervisor->stop_status) {
        supervisor->goes_on = false;
        act(supervisor, ACTION_REPORT_STOP);
    }
    if (!supervisor->goes_on)
        act(supervisor, ACTION_END_HOST_CHECKS);
    if (!supervisor->goes_on)
        act(supervisor, ACTION_DISMISS_IDLE_AGENTS);
    else if (supervisor->has_other_hosts)
        act(supervisor, ACTION_EXPECT_OTHER_HOSTS);
    enter(supervisor, RUN_CLEARING, CLEARING_TIME);
}

static void give_up_on_hosts(struct supervisor *supervisor)
{
    supervisor->goes_on = false;
    act(supervisor, ACTION_REPORT_ABSENT_HOSTS);
    publish(supervisor,
            (struct run_event){.kind = EVENT_FAILED, .attempt = supervisor->attempts_started});
    publish(supervisor, (struct run_event){.kind = EVENT_HOST_WAIT_OVER});
    begin_clearing(supervisor);
}

/* With --host-wait 0 too, each absent host gets its one recheck. */
static void await_absent_hosts(struct supervisor *supervisor)
{
    millis now = supervisor->moment.now;
    millis end = recovery_end_of_wait(&supervisor->recovery, now);
    bool has_rechecked_all = membership_has_rechecked_all(&supervisor->membership);
    if (has_rechecked_all && now >= end) {
        give_up_on_hosts(supervisor);
        return;
    }
    if (has_rechecked_all && !supervisor->has_told_of_wait) {
        supervisor->has_told_of_wait = true;
        act(supervisor, ACTION_REPORT_ABSENT_HOSTS);
        publish(supervisor, (struct run_event){.kind = EVENT_RESTART_FAILED});
    }
    enter(supervisor, RUN_AWAITING_HOSTS, now < end ? end - now : NEVER);
}

static void await_hosts(struct supervisor *supervisor)
{
    bool goes_on = supervisor->goes_on && !supervisor->stop_status;
    millis wait = membership_old_ranks_until(&supervisor->membership) - supervisor->moment.now;
    if (goes_on && !membership_can_start(&supervisor->membership)) {
        await_absent_hosts(supervisor);
    } else if (goes_on && wait > 0) {
        if (!supervisor->has_told_of_old_ranks && wait > SLOW_STOP)
            publish(supervisor,
                    (struct run_event){.kind = EVENT_AWAITING_OLD_RANKS, .delay = wait});
        supervisor->has_told_of_old_ranks = true;
        enter(supervisor, RUN_AWAITING_HOSTS, wait);
    } else {
        begin_clearing(supervisor);
    }
}

static void back_off(struct supervisor *supervisor)
{
    millis wait = supervisor->restart_at - supervisor->moment.now;
    if (supervisor->goes_on && !supervisor->stop_status && wait > 0)
        enter(supervisor, RUN_BACKING_OFF, wait);
    else
        await_hosts(supervisor);
}

static void on_concluded(struct supervisor *supervisor, struct conclusion conclusion)
{
    struct membership *membership = &supervisor->membership;
    size_t were_absent = membership->absent_count;
    struct next_step step = next_attempt_choose(supervisor, conclusion);
    supervisor->goes_on = step.goes_on;
    supervisor->restart_at = supervisor->moment.now + step.delay;
    supervisor->has_other_hosts =
        (step.suspects_host && membership_make_spare(membership, conclusion.blamed_host)) ||
        membership->absent_count != were_absent || membership_can_grow(membership);
    if (step.checks_hosts) {
        act(supervisor, ACTION_CHECK_DEEPLY);
        enter(supervisor, RUN_CHECKING_HOSTS, NEVER);
    } else {
        back_off(supervisor);
    }
}

static void end_clearing(struct supervisor *supervisor)
{
    if (supervisor->goes_on && supervisor->stop_status) {
        begin_clearing(supervisor);
    } else if (supervisor->goes_on) {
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
        enter(supervisor, RUN_AWAITING_SCHEDULER, supervisor->stop_status ? 0 : NEVER);
        break;
    case RUN_AWAITING_SCHEDULER:
        act(supervisor, ACTION_CONCLUDE);
        enter(supervisor, RUN_CONCLUDING, NEVER);
        break;
    case RUN_CHECKING_HOSTS:
        back_off(supervisor);
        break;
    case RUN_BACKING_OFF:
    case RUN_AWAITING_HOSTS:
        await_hosts(supervisor);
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
    bool is_between_attempts =
        supervisor->phase >= RUN_CHECKING_HOSTS && supervisor->phase < RUN_CLEARING;
    bool is_late_news =
        input->kind == INPUT_HOST_UNFIT || (input->kind == INPUT_SIGNAL && input->by_scheduler);
    if (is_late_news && supervisor->phase <= RUN_CONCLUDING)
        pass_to_attempt(supervisor, input);
    if (input->kind == INPUT_CONCLUDED && supervisor->phase == RUN_CONCLUDING)
        on_concluded(supervisor, input->conclusion);
    else if (input->kind == INPUT_WAIT_OVER)
        end_wait(supervisor, true);
    else if (is_due || (is_signal && supervisor->phase != RUN_CLEARING) ||
             (supervisor->stop_status &&
              (is_between_attempts || supervisor->phase == RUN_AWAITING_SCHEDULER)) ||
             (input->kind == INPUT_HOST_RECHECKED && supervisor->phase == RUN_AWAITING_HOSTS))
        end_wait(supervisor, false);
}

static void handle_absent_host(struct supervisor *supervisor, const struct input *input)
{
    struct membership *membership = &supervisor->membership;
    millis now = supervisor->moment.now;
    membership_handle(membership, input, now);
    if (input->kind != INPUT_HOST_RECHECKED || !input->is_fit)
        return;
    const struct member *member = &membership->roles[input->launch].members[input->index];
    publish(supervisor, (struct run_event){.kind = EVENT_HOST_BACK, .host = member->host->label});
    supervisor->returned_at = now;
}

/* Slowness explains no failure, so a slow host gives way only to a spare. */
static void note_faulty_host(struct supervisor *supervisor, const struct input *input)
{
    if (input->is_only_slow)
        membership_make_spare(&supervisor->membership, input->host);
    else
        membership_leave_out(&supervisor->membership, input->host, ABSENCE_FAULTY,
                             supervisor->moment.now);
}

/* Hosts often return together, and each growth costs a restart. */
static millis find_growth_time(const struct supervisor *supervisor)
{
    const struct launch_state *launch = supervisor_attempt(supervisor)->launches;
    if (!job_is_elastic(supervisor->job) || supervisor->phase != RUN_ATTEMPTING ||
        launch->phase != PHASE_RUNNING || launch->ranks_ended || supervisor->moment.is_debugging ||
        !membership_can_grow(&supervisor->membership))
        return NEVER;
    return supervisor->returned_at +
           (membership_has_vacancy(&supervisor->membership) ? supervisor->job->node_wait : 0);
}

static bool may_recheck(const struct supervisor *supervisor)
{
    bool is_between = supervisor->phase >= RUN_CHECKING_HOSTS && supervisor->phase < RUN_CLEARING;
    return supervisor->has_ever_started && !supervisor->stop_status &&
           (is_between || (supervisor->phase == RUN_ATTEMPTING && supervisor->has_ranks &&
                           supervisor_attempt(supervisor)->failure.kind == FAILURE_NONE));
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
    if (input->kind == INPUT_HOST_CALLED || input->kind == INPUT_HOST_RECHECKED)
        handle_absent_host(supervisor, input);
    if (input->kind == INPUT_HOST_FAULTY && supervisor->phase == RUN_CHECKING_HOSTS)
        note_faulty_host(supervisor, input);
    if (supervisor->phase == RUN_ATTEMPTING)
        handle_in_attempt(supervisor, input);
    else
        handle_outside_attempt(supervisor, input);
    if (find_growth_time(supervisor) <= moment.now)
        handle_in_attempt(supervisor, &(struct input){.kind = INPUT_GROWTH_DUE});
    if (may_recheck(supervisor))
        membership_start_rechecks(&supervisor->membership, moment.now, &supervisor->actions);
    if (input->kind == INPUT_RANKS_ASKED && supervisor->phase != RUN_ATTEMPTING)
        act(supervisor, ACTION_ANSWER_PS);
}

millis supervisor_deadline(const struct supervisor *supervisor)
{
    millis recheck = may_recheck(supervisor)
                         ? membership_next_recheck(&supervisor->membership, supervisor->moment.now)
                         : NEVER;
    if (supervisor->phase != RUN_ATTEMPTING)
        return min_millis(supervisor->phase_deadline, recheck);
    millis own =
        min_millis(min_millis(recheck, find_growth_time(supervisor)), supervisor->slow_note_at);
    return min_millis(min_millis(own, attempt_deadline(supervisor->attempt)),
                      hang_detector_deadline(&supervisor->hang_detector));
}

void supervisor_begin(struct supervisor *supervisor, const struct job *job,
                      struct membership membership, struct takeover takeover, millis now)
{
    *supervisor =
        (struct supervisor){.job = job,
                            .moment.now = now,
                            .membership = membership,
                            .recovery = {.job = job, .restarts = takeover.used_restarts},
                            .has_ever_started = takeover.is_takeover,
                            .hang_detector = hang_detector_make(job, &supervisor->actions)};
    begin_attempt(supervisor);
}

void supervisor_free(struct supervisor *supervisor)
{
    attempt_destroy(supervisor->attempt);
    membership_free(&supervisor->membership);
    recovery_free(&supervisor->recovery);
    free(supervisor->actions.items);
}
