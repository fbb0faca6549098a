#include "control/run.h"

#include "agent/keeper.h"
#include "base/process.h"
#include "base/status.h"
#include "control/interrupts.h"
#include "control/launch.h"
#include "control/narrator.h"
#include "control/planning.h"
#include "control/submission.h"
#include "job/identity.h"
#include "record/run_dir.h"
#include "record/run_record.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

/* For engines and logs to finish before the verdict. They normally need a millisecond. */
#define SETTLING_TIME (2 * SECOND)
/* For a stalled reader, once we have been told to stop. Otherwise it may take as long as it likes.
 */
#define PARTING_TIME (5 * SECOND)

struct run {
    const struct mission *mission;
    struct run_result *result; /* NULL unless it is one of a series */

    struct loop *loop;
    struct console *console;
    struct supervisor *supervisor;
    struct launch **launches; /* in the supervisor's order */
    size_t launch_count;
    struct narrator narrator;
    struct run_dir directory;
    struct run_record record;
    struct record_file *record_file;
    struct event *timer;
    struct event *limit_timer;
    struct event *lease_watcher;
    millis timer_deadline;
    millis time_suspended;
    bool was_signalled;
    int stop_status;
    bool stop_waiting;
};

/* Time spent under Ctrl-Z counts towards no deadline. */
static millis run_clock(const struct run *run)
{
    return clock_now() - run->time_suspended;
}

static void report(void *context, const struct run_event *event)
{
    struct run *run = context;
    if (!run->stop_status && (event->kind == EVENT_SIGNAL || event->kind == EVENT_TIME_UP))
        run->stop_status =
            event->kind == EVENT_SIGNAL ? STATUS_SIGNAL_BASE + (int)event->index : STATUS_TIME_UP;
    supervisor_handle(run->supervisor, event, run_clock(run));
}

static void broadcast(const struct run *run, struct message message)
{
    for (size_t i = 0; i < run->launch_count; i++)
        launch_broadcast(run->launches[i], &message);
}

static void suspend(struct run *run)
{
    console_say(run->console, TONE_NEWS,
                "Ctrl-Z suspends rankrun but not the job: ranks keep "
                "running, and wait only once their unread output piles up; resume with fg or bg");
    broadcast(run, (struct message){.type = MSG_AWAY});
    console_settle(run->console);
    run->time_suspended += interrupt_suspend();
    broadcast(run, (struct message){.type = MSG_HEARTBEAT});
}

static void on_time_up(EVENT_ARGS)
{
    report(context, &(struct run_event){.kind = EVENT_TIME_UP});
}

static void on_lease_revoked(EVENT_ARGS)
{
    struct run *run = context;
    event_del(run->lease_watcher);
    report(run, &(struct run_event){.kind = EVENT_SIGNAL, .index = SIGTERM, .by_scheduler = true});
}

static void on_signal(void *context, int number, struct signal_origin origin)
{
    struct run *run = context;
    bool by_scheduler = process_is_slurms(origin.sender);
    if (number == SIGTSTP) {
        suspend(run);
    } else if (number == SIGNAL_TIME_IS_SHORT) {
        if (by_scheduler)
            report(run, &(struct run_event){.kind = EVENT_TIME_UP});
    } else if (number == SIGUSR1 || number == SIGUSR2) {
        broadcast(run,
                  (struct message){.type = MSG_SIGNAL, .signal = {(uint32_t)number, by_scheduler}});
    } else {
        if (!run->was_signalled && number == SIGINT)
            interrupt_absorb_echo(number);
        run->was_signalled = true;
        run->stop_waiting = true;
        report(run, &(struct run_event){.kind = EVENT_SIGNAL,
                                        .index = (size_t)number,
                                        .by_scheduler = by_scheduler});
    }
}

static void on_child_ended(void *context, pid_t pid, int wait_status)
{
    const struct run *run = context;
    for (size_t i = 0; i < run->launch_count; i++)
        launch_child_ended(run->launches[i], pid, wait_status);
}

static void on_console_changed(void *context)
{
    const struct run *run = context;
    for (size_t i = 0; i < run->launch_count; i++)
        launch_resume_output(run->launches[i]);
}

static void on_timer(EVENT_ARGS)
{
    struct run *run = context;
    run->timer_deadline = NEVER;
    run->stop_waiting = true;
    report(run, &(struct run_event){.kind = EVENT_TIME});
}

static void set_timer(struct run *run, millis deadline)
{
    if (deadline == NEVER)
        event_del(run->timer);
    else if (deadline != run->timer_deadline)
        timer_start(run->timer, deadline - run_clock(run));
    run->timer_deadline = deadline;
}

static void on_surveyed(void *context)
{
    const struct run *run = context;
    planning_advance(run->launches, run->launch_count, run->console);
}

/* The supervisor must know of all before any reports. */
static void add_launches(struct run *run)
{
    const struct mission *mission = run->mission;
    for (size_t i = 0; i < mission->part_count; i++)
        supervisor_add_launch(run->supervisor, mission->parts[i].hosts.count,
                              mission_cue(mission, i), run_clock(run));
    run->launches = mem_array(mission->part_count, sizeof(struct launch *));
    for (; run->launch_count < mission->part_count; run->launch_count++) {
        run->launches[run->launch_count] = launch_start((struct launch_setting){
            .loop = run->loop,
            .console = run->console,
            .whole = mission->job,
            .mission = mission->job->role_count ? &mission->parts[run->launch_count] : mission,
            .run_directory = run->directory.path,
            .index = run->launch_count,
            .report = report,
            .surveyed = on_surveyed,
            .context = run,
        });
    }
}

static void perform_actions(struct run *run)
{
    for (struct action action; supervisor_next_action(run->supervisor, &action);) {
        struct launch *launch = run->launches[action.launch];
        narrator_follow(&run->narrator, &action, run->directory.path);
        launch_perform(launch, &action,
                       &supervisor_state(run->supervisor)->launches[action.launch]);
        if (action.kind == ACTION_START && run->record.attempts == 0) {
            run->record.attempts++;
            planning_append(run->launches, run->launch_count, true, &run->record.plan);
            record_file_save(run->record_file, &run->record);
        }
    }
}

static void watch_allocation(struct run *run)
{
    const struct mission *mission = run->mission;
    run->limit_timer = loop_timer(run->loop, on_time_up, run);
    if (mission->time_limit != NEVER)
        timer_start(run->limit_timer, mission->time_limit);
    if (mission->lease.pid) {
        run->lease_watcher =
            loop_watcher(run->loop, mission->lease.holder_fd, EV_READ, on_lease_revoked, run);
        event_add(run->lease_watcher, NULL);
    }
}

static void supervise(struct run *run)
{
    record_file_save(run->record_file, &run->record);
    add_launches(run);
    watch_allocation(run);
    narrator_begin(&run->narrator, run->loop);
    for (perform_actions(run); !supervisor_is_done(run->supervisor); perform_actions(run)) {
        set_timer(run, supervisor_deadline(run->supervisor));
        loop_turn(run->loop);
    }
    narrator_end(&run->narrator);
    for (size_t i = 0; i < run->launch_count; i++)
        launch_wind_up(run->launches[i]);
}

static bool is_settled(const struct run *run)
{
    for (size_t i = 0; i < run->launch_count; i++)
        if (!launch_has_finished(run->launches[i]) || !launch_logs_are_drained(run->launches[i]))
            return false;
    return true;
}

static bool is_written_out(const struct run *run)
{
    for (size_t i = 0; i < run->launch_count; i++)
        if (!launch_logs_are_drained(run->launches[i]))
            return false;
    return record_file_is_saved(run->record_file) && console_is_drained(run->console);
}

/* A signal ends the wait too. */
static void wait_until(struct run *run, bool (*condition)(const struct run *), millis longest)
{
    set_timer(run, longest == NEVER ? NEVER : run_clock(run) + longest);
    for (run->stop_waiting = false; !run->stop_waiting && !condition(run);)
        loop_turn(run->loop);
}

static void print_result(const struct run *run, const struct verdict *verdict)
{
    const struct job *job = run->mission->job;
    char *text = job->json && !job->plan_only ? run_record_json(&run->record) : NULL;
    bool has_plan = job->plan_only && verdict->outcome.status == RUN_SUCCEEDED;
    if (run->result) {
        run->result->has_succeeded = verdict->outcome.status == RUN_SUCCEEDED;
        if (has_plan)
            planning_append(run->launches, run->launch_count, true, &run->result->plan);
    } else if (has_plan) {
        struct buffer plans = {0};
        planning_append(run->launches, run->launch_count, job->json, &plans);
        buffer_add_text(&plans, "\n");
        text = buffer_take(&plans);
    }
    if (text)
        console_print(run->console, text);
    free(text);
}

static void announce(struct run *run, const struct verdict *verdict)
{
    console_flush(run->console);
    for (size_t i = 0; i < run->launch_count; i++)
        launch_remark(run->launches[i], &verdict->outcome);
    clock_gettime(CLOCK_REALTIME, &run->record.ended);
    run->record.verdict = verdict;
    record_file_save(run->record_file, &run->record);
    if (verdict->report)
        console_say(run->console, verdict->outcome.exit_code ? TONE_ERROR : TONE_NEWS, "%s",
                    verdict->report);
    print_result(run, verdict);
    run->record.verdict = NULL;
}

static int conclude(struct run *run)
{
    wait_until(run, is_settled, SETTLING_TIME);
    const struct run_state *state = supervisor_state(run->supervisor);
    struct outcome outcome = outcome_weigh(state);
    struct evidence evidence =
        launch_evidence(run->launches[outcome.launch], &state->launches[outcome.launch], &outcome);
    struct verdict verdict;
    verdict_create(&verdict, outcome, &evidence);
    announce(run, &verdict);
    verdict_free(&verdict);
    wait_until(run, is_written_out, run->was_signalled ? PARTING_TIME : NEVER);
    return outcome.exit_code;
}

/* Without its usual directory a job can still run; one that the user named must be honoured. */
static int open_directory(struct run *run, struct error *err)
{
    const struct job *job = run->mission->job;
    char *wanted = submission_place(job->run_dir);
    int result =
        job->plan_only ? 0 : run_dir_open(&run->directory, wanted, run->mission->job->run_id, err);
    free(wanted);
    if (result == 0)
        return 0;
    if (job->run_dir)
        return fail(err, "%s; give --run-dir another", err->text);
    console_say(run->console, TONE_WARNING,
                "%s; the job runs without logs, unless you give --run-dir", err->text);
    return 0;
}

static int set_up(struct run *run, bool ignore_hangup, struct error *err)
{
    const struct job *job = run->mission->job;
    const int signals[] = {SIGINT,
                           SIGTERM,
                           SIGQUIT,
                           SIGUSR1,
                           SIGUSR2,
                           SIGTSTP,
                           SIGNAL_TIME_IS_SHORT,
                           ignore_hangup ? 0 : SIGHUP,
                           0};
    run->loop = loop_create(signals, (struct loop_handlers){on_signal, on_child_ended, NULL, run});
    if (!run->loop)
        return fail(err, "cannot make an event loop: %s", strerror(errno));
    run->timer = loop_timer(run->loop, on_timer, run);
    run->supervisor = supervisor_create(job->start_timeout, job->grace);
    run->console = console_create(run->loop, job, on_console_changed, run, err);
    if (!run->console || open_directory(run, err) < 0)
        return -1;
    for (size_t i = 0; i < run->mission->warnings.count; i++)
        console_say(run->console, TONE_WARNING, "%s", run->mission->warnings.items[i]);
    run->narrator = (struct narrator){.console = run->console,
                                      .job = job,
                                      .parts = run->mission->parts,
                                      .run = supervisor_state(run->supervisor)};
    run->record = (struct run_record){.run_id = run->mission->job->run_id,
                                      .job_digest = identity_digest(job),
                                      .controller_host = engine_this_host(),
                                      .directory = run->directory.path,
                                      .allocation = run->mission->allocation.name};
    clock_gettime(CLOCK_REALTIME, &run->record.started);
    run->record_file = record_file_create(run->loop, run->directory.path, run->console);
    return 0;
}

static void tear_down(struct run *run)
{
    for (size_t i = 0; i < run->launch_count; i++)
        launch_destroy(run->launches[i]);
    free(run->launches);
    free(run->record.job_digest);
    buffer_free(&run->record.plan);
    record_file_destroy(run->record_file);
    run_dir_close(&run->directory);
    console_destroy(run->console);
    supervisor_destroy(run->supervisor);
    event_release(&run->timer);
    event_release(&run->limit_timer);
    event_release(&run->lease_watcher);
    loop_destroy(run->loop);
}

int run_mission_in_series(const struct mission *mission, bool ignore_hangup,
                          struct run_result *result, struct error *err)
{
    struct run run = {.mission = mission, .result = result, .timer_deadline = NEVER};
    int status = set_up(&run, ignore_hangup, err);
    if (status == 0) {
        supervise(&run);
        status = conclude(&run);
    }
    if (result)
        result->stop_status = run.stop_status;
    tear_down(&run);
    return status;
}

int run_mission(const struct mission *mission, bool ignore_hangup, struct error *err)
{
    return run_mission_in_series(mission, ignore_hangup, NULL, err);
}
