/* Performs the supervisor's actions, and looks whether its waits are over. It decides nothing. */
#include "base/text.h"
#include "control/detach.h"
#include "control/run/internal.h"
#include "output/events.h"
#include "output/metrics_text.h"
#include "output/plan_json.h"
#include "output/plan_text.h"

#include <stdlib.h>

static void launch_all(struct run *run)
{
    const struct supervisor *supervisor = &run->supervisor;
    joined_hosts_admit(run, true);
    run->launches = mem_array(supervisor->membership.count, sizeof(struct launch *));
    for (size_t i = 0; i < supervisor->membership.count; i++) {
        run->launches[i] = launch_start((struct launch_request){
            .run = &run->shared,
            .spec = &run->spec->parts[i],
            .hosts = &supervisor->membership.roles[i].hosts,
            .state = &supervisor_attempt(supervisor)->launches[i],
            .index = i,
            .attempt = run->earlier_attempts + supervisor->attempts_started,
            .growths = supervisor->growths,
            .ranks_per_host = &supervisor->membership.roles[i].ranks_per_host,
        });
        run->launch_count++;
    }
}

static void print_plans(const struct run *run, const struct run_event *event)
{
    struct buffer text = {0};
    if (event->job->json)
        plan_json_append(&text, event->plans, event->plan_count, NULL);
    else
        plan_text_append(&text, event->plans, event->plan_count);
    buffer_add_text(&text, "\n");
    console_print(run->shared.console, buffer_text(&text));
    buffer_free(&text);
}

/* The size before may be that of an earlier allocation. */
static void announce_size(const struct run *run, struct run_event event)
{
    const struct plan *plan = event.plans->plan;
    const struct job *job = run->spec->job;
    uint32_t before = recorder_record(run->recorder)->world_size;
    if (!before && plan->hosts_used < job->nodes)
        note(LEVEL_NEWS, "starting with %zu of up to %u hosts", plan->hosts_used, job->nodes);
    if (!before || before == plan->world_size)
        return;
    char *message =
        str_format("the job goes on with %u rank%s on %zu host%s, in place of %u rank%s; its "
                   "global batch changes unless the program allows for that",
                   plan->world_size, text_plural(plan->world_size), plan->hosts_used,
                   text_plural(plan->hosts_used), before, text_plural(before));
    event.kind = EVENT_RESIZED;
    event.message = message;
    events_publish(&event);
    joined_hosts_tell(run, &event);
    free(message);
}

static void expect_logs(struct run *run)
{
    uint32_t world_size = 0;
    for (size_t i = 0; i < run->launch_count; i++)
        world_size += launch_plan(run->launches[i])->world_size;
    if (world_size > run->largest_world_size)
        log_budget_expect(run->log_budget, world_size - run->largest_world_size);
    run->largest_world_size = (uint32_t)max_size(run->largest_world_size, world_size);
}

size_t run_find_stalled_launch(const struct run *run)
{
    size_t found = 0;
    for (size_t i = 1; i < run->launch_count; i++)
        found = launch_stall(run->launches[i])->kind > launch_stall(run->launches[found])->kind
                    ? i
                    : found;
    return found;
}

/* Returns the event's message, which the caller frees. */
static char *add_stall(struct run *run, struct run_event *event)
{
    run_note_stall(run);
    event->launch = run_find_stalled_launch(run);
    const struct launch *launch = run->launches[event->launch];
    const struct stall *stall = launch_stall(launch);
    char *message = stall_describe(stall, launch_rank_snapshots(launch));
    event->attempt = run->supervisor.attempts_started - 1;
    event->suspect = stall->rank;
    event->is_mismatch = stall->kind == STALL_MISMATCH;
    event->host =
        stall->rank == NOBODY ? NULL : plan_host_of(launch_plan(launch), (uint32_t)stall->rank);
    event->message = message;
    return message;
}

/* A short run that has gone well needs no account of its time. */
static void summarise_time(const struct run *run)
{
    struct time_shares shares = run_watch_time(run->shared.watch);
    uint32_t attempts = recorder_record(run->recorder)->attempts;
    if (attempts == 0 || (attempts == 1 && shares.starting + shares.running + shares.lost < MINUTE))
        return;
    char *text = metrics_text_of_time(shares, attempts);
    note(LEVEL_NEWS, "%s", text);
    free(text);
}

static void publish(struct run *run, struct run_event event)
{
    char *finding = event.kind == EVENT_STALLED ? add_stall(run, &event) : NULL;
    bool has_plans = event.kind == EVENT_STARTED || event.kind == EVENT_PLANNED;
    struct plan_heading *plans = mem_array(run->launch_count, sizeof *plans);
    for (; has_plans && event.plan_count < run->launch_count; event.plan_count++)
        plans[event.plan_count] = launch_heading(run->launches[event.plan_count]);
    event.plans = plans;
    event.job = run->spec->job;
    event.run_directory = run->directory.path;
    event.launch_state = &supervisor_attempt(&run->supervisor)->launches[event.launch];
    event.hosts = &run->supervisor.membership.roles[event.launch].hosts;
    event.role = run->spec->parts[event.launch].job->role;
    event.report = &run->report;
    event.lost_log_bytes = log_store_missing(run->shared.logs);
    if (event.kind == EVENT_STARTED) {
        expect_logs(run);
        log_store_note_attempt(run->shared.logs, run->earlier_attempts + event.attempt);
        code_record_compare(run);
    }
    if (event.kind == EVENT_STALLED)
        time_account_note_stall(&run->shared.watch->account);
    if (event.kind == EVENT_LAUNCH_STARTED)
        run_watch_note_start(run->shared.watch);
    if (event.kind == EVENT_FAILED && event.goes_on)
        time_account_settle_fault(&run->shared.watch->account, clock_now());
    if (event.kind != EVENT_RESTARTING) /* that event counts only this allocation's restarts */
        event.attempt += run->earlier_attempts;
    if (event.kind == EVENT_ENDED)
        log_store_report_losses(run->shared.logs);
    if (event.kind == EVENT_STARTED && job_is_elastic(event.job))
        announce_size(run, event);
    events_publish(&event);
    joined_hosts_tell(run, &event);
    if (event.kind == EVENT_LAST_SCREEN)
        summarise_time(run);
    if (event.kind == EVENT_PLANNED && !run->request.is_part_of_command)
        print_plans(run, &event);
    for (size_t i = 0; i < event.plan_count; i++)
        run_spec_heading_free(&plans[i]);
    free(plans);
    free(finding);
}

void run_publish(void *context, struct run_event event)
{
    struct run *run = context;
    bool has_started = run->supervisor.has_ranks;
    event.attempt = run->supervisor.attempts_started - has_started;
    publish(run, event);
}

void run_on_inspected(void *context)
{
    struct run *run = context;

    for (size_t i = 0; i < run->launch_count; i++)
        if (!launch_is_inspected(run->launches[i]))
            return;
    run_tell(run, (struct input){.kind = INPUT_RANKS_ANSWERED});
}

/* The caller of --detach is told of the run only after the record is saved and the warnings are
 * printed. */
void run_detach_if_due(struct run *run, bool is_last_chance)
{
    if (!run->supervisor.attempts_started || !detach_is_pending())
        return;
    bool is_drained = console_is_drained(run->shared.console);
    if (!is_last_chance && !(is_drained && recorder_has_saved(run->recorder)))
        return;
    detach_finish(run->spec->job, run->directory.path);
    console_note_detached(run->shared.console);
}

/* An error that every rank has is the program's, whatever its words. */
static struct conclusion draw_conclusion(struct run *run)
{
    const struct outcome *outcome = &run->report.outcome;
    const struct launch *launch = run->launches[outcome->launch];
    const struct launch_state *state =
        &supervisor_attempt(&run->supervisor)->launches[outcome->launch];
    if (outcome->status != OUTCOME_FAILED)
        return (struct conclusion){0};
    bool is_everyones = run->report.alike_count > 1 && run->report.alike_count == state->rank_count;
    bool is_only_host = state->rank_count && launch_plan(launch)->hosts_used == 1;
    const struct known_error *error =
        outcome->rank == NOBODY ? NULL : state->ranks[outcome->rank].end.known_error;
    bool may_check = state->agent_count > 1 && job_may_restart(run->spec->job) &&
                     launch_has_used_collectives(launch);
    return (struct conclusion){
        .has_failed = true,
        .has_advanced = run->shared.watch->has_advanced,
        .blamed_host = is_everyones && !(is_only_host && error && error->is_hosts_fault)
                           ? NULL
                           : run->report.host,
        .is_hosts_fault = error && error->is_hosts_fault && (!is_everyones || is_only_host),
        .explanation = may_check ? outcome_explanation(outcome, state) : EXPLAINED};
}

static void name_bad_hosts(struct run *run, struct conclusion conclusion)
{
    const struct exit_report *report = &run->report;
    const struct attempt_state *attempt = supervisor_attempt(&run->supervisor);
    bool was_stopped = report->outcome.status == OUTCOME_STOPPED && run->supervisor.stop_status;
    for (size_t i = 0; i < run->launch_count && !was_stopped && !report->outcome.is_cut_off; i++)
        launch_name_bad_hosts(run->launches[i]);
    if (conclusion.is_hosts_fault)
        run_publish(run, (struct run_event){.kind = EVENT_BAD_HOST,
                                            .host = report->host,
                                            .fault = FAULT_HARDWARE,
                                            .message = report->message});
    run->has_bad_host_ended_attempt =
        conclusion.is_hosts_fault ||
        (report->outcome.agent != NOBODY &&
         attempt->launches[report->outcome.launch].agents[report->outcome.agent].is_unhealthy);
}

static void conclude(struct run *run)
{
    const struct attempt_state *attempt = supervisor_attempt(&run->supervisor);
    struct outcome outcome = supervisor_outcome(&run->supervisor);
    for (size_t i = 0; i < run->launch_count && outcome.status == OUTCOME_FAILED; i++)
        launch_complete_inspection(run->launches[i]);
    size_t stalled = outcome.cause == CAUSE_HANG ? run_find_stalled_launch(run) : outcome.launch;
    outcome_consider_stall(&outcome, attempt, stalled, launch_stall(run->launches[stalled]));
    run_detach_if_due(run, true);
    run->has_host_fallen_silent =
        outcome.agent != NOBODY &&
        attempt->launches[outcome.launch].agents[outcome.agent].fell_silent;
    exit_report_free(&run->report);
    launch_make_report(run->launches[outcome.launch], outcome, &run->report);
    breakpoints_clear(run->shared.breakpoints);
    console_flush(run->shared.console);
    if (run->request.goal != GOAL_RUN && outcome.status == OUTCOME_SUCCEEDED)
        publish(run, (struct run_event){.kind = EVENT_PLANNED});
    struct conclusion conclusion = draw_conclusion(run);
    name_bad_hosts(run, conclusion);
    if (conclusion.explanation != EXPLAINED)
        host_checks_prepare_deep(run, outcome.launch);
    if (attempt->failure.kind == FAILURE_GROWTH)
        time_account_settle_fault(&run->shared.watch->account, clock_now());
    for (size_t i = 0; i < run->launch_count; i++) {
        launch_remark(run->launches[i], &outcome);
        launch_destroy(run->launches[i]);
    }
    free(run->launches);
    run->launches = NULL;
    run->launch_count = 0;
    joined_hosts_admit(run, false);
    run_tell(run, (struct input){.kind = INPUT_CONCLUDED, .conclusion = conclusion});
}

static void print_result(const struct run *run)
{
    if (run->spec->job->json && run->request.goal == GOAL_RUN && !run->request.is_part_of_command) {
        char *text = run_record_json(recorder_record(run->recorder));
        console_print(run->shared.console, text);
        free(text);
    }
    console_finish_logs(run->shared.console);
}

static void perform_on_each_launch(struct run *run, const struct action *action)
{
    for (size_t i = 0; i < run->launch_count; i++) {
        if (action->kind == ACTION_INSPECT)
            launch_inspect(run->launches[i], action->inspect);
        else if (action->kind == ACTION_CLOSE_INSPECTION)
            launch_close_inspection(run->launches[i]);
        else
            launch_wind_up(run->launches[i]);
    }
    if (action->kind == ACTION_INSPECT)
        run_on_inspected(run); /* there may be no agent to ask */
}

void run_perform_action(struct run *run, const struct action *action)
{
    switch (action->kind) {
    case ACTION_PUBLISH:
        publish(run, action->event);
        break;
    case ACTION_LAUNCH:
        launch_all(run);
        break;
    case ACTION_INSPECT:
    case ACTION_CLOSE_INSPECTION:
    case ACTION_WIND_UP:
        perform_on_each_launch(run, action);
        break;
    case ACTION_ASK_SCHEDULER:
        allocation_end_ask(run->allocation_end);
        break;
    case ACTION_ANSWER_PS:
        control_requests_answer(run);
        break;
    case ACTION_CONCLUDE:
        conclude(run);
        break;
    case ACTION_REPORT_STOP:
        exit_report_free(&run->report);
        exit_report_create_stop(&run->report, run->supervisor.stop_status);
        break;
    case ACTION_REPORT_ABSENT_HOSTS:
        host_checks_report_absent(run);
        break;
    case ACTION_RECHECK_HOST:
        host_checks_recheck(run, action->launch, action->index);
        break;
    case ACTION_CHECK_DEEPLY:
        host_checks_begin_deep(run);
        break;
    case ACTION_END_HOST_CHECKS:
        run->host_checks.are_ended = true;
        break;
    case ACTION_EXPECT_OTHER_HOSTS:
        agent_pool_dismiss_inseparable(run->shared.pool);
        break;
    case ACTION_DISMISS_IDLE_AGENTS:
        agent_pool_dismiss_idle(run->shared.pool);
        break;
    case ACTION_FINISH_LOGS:
        log_store_finish(run->shared.logs);
        run_watch_finish(run->shared.watch, run->report.outcome);
        break;
    case ACTION_SKIP_BACKLOG:
        console_skip_backlog(run->shared.console, false);
        break;
    case ACTION_PRINT_RESULT:
        print_result(run);
        break;
    case ACTION_REPORT_LOSSES:
        console_report_losses(run->shared.console);
        break;
    default:
        launch_perform(run->launches[action->launch], action);
        break;
    }
}

static bool have_launches_finished(const struct run *run)
{
    for (size_t i = 0; i < run->launch_count; i++)
        if (!launch_has_finished(run->launches[i]))
            return false;
    return true;
}

bool run_wait_is_over(struct run *run)
{
    struct sink *logs = log_store_sink(run->shared.logs);
    switch (run->supervisor.phase) {
    case RUN_AWAITING_ENGINES:
        return have_launches_finished(run);
    case RUN_AWAITING_SCHEDULER:
        return allocation_end_has_answered(run->allocation_end);
    case RUN_CHECKING_HOSTS:
        return !run->host_checks.is_deep_running;
    case RUN_CLEARING:
        return agent_pool_is_clear(run->shared.pool) && host_checks_are_clear(&run->host_checks);
    case RUN_FINISHING_LOGS:
        return sink_is_empty(logs) && run_watch_has_saved(run->shared.watch) &&
               !run->git_question && !run->code_question &&
               !(run->supervisor.was_signalled && console_has_backlog(run->shared.console));
    case RUN_SAVING_RECORD:
        return recorder_has_saved(run->recorder);
    case RUN_FLUSHING:
    case RUN_REPORTING_LOSSES:
        return sink_is_empty(logs) && recorder_has_saved(run->recorder) &&
               console_is_drained(run->shared.console);
    default:
        return false;
    }
}
