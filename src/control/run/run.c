/* Sets a run up, turns signals and clocks into the supervisor's inputs, and runs the loop. */
#include "base/json.h"
#include "base/status.h"
#include "base/text.h"
#include "control/run/internal.h"
#include "engine/join/rendezvous.h"
#include "job/kubernetes.h"
#include "output/events.h"
#include "store/bad_hosts.h"
#include "store/record_file.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

struct moment run_moment(const struct run *run)
{
    millis last_active = run->resumed_at;
    bool has_held_ranks = false;
    for (size_t i = 0; i < run->launch_count; i++) {
        last_active = max_millis(last_active, launch_last_active(run->launches[i]));
        has_held_ranks = has_held_ranks || launch_has_just_held_ranks(run->launches[i]);
    }
    return (struct moment){interrupts_clock(), clock_now() - last_active, has_held_ranks,
                           run->shared.breakpoints->count > 0};
}

void run_tell(struct run *run, struct input input)
{
    const struct supervisor *supervisor = &run->supervisor;
    bool was_attempting = supervisor->phase == RUN_ATTEMPTING;
    supervisor_handle(&run->supervisor, &input, run_moment(run));
    struct failure failure = supervisor_attempt(supervisor)->failure;
    if (was_attempting && failure.kind != FAILURE_NONE)
        time_account_note_interruption(&run->shared.watch->account, clock_now(),
                                       failure.kind == FAILURE_HANG ||
                                           failure.kind == FAILURE_AGENT);
}

static void on_breakpoints_changed(void *context, const struct breakpoint *stopped)
{
    struct run *run = context;
    run_tell(run, (struct input){.kind = INPUT_DEBUGGING_CHANGED});
    launch_redirect_input(run->launches[0]);
    if (!stopped)
        return;
    char *message = run_describe_breakpoint(run, stopped);
    run_publish(run, (struct run_event){.kind = EVENT_BREAKPOINT,
                                        .launch = stopped->launch,
                                        .suspect = stopped->rank,
                                        .host = plan_host_of(stopped->plan, stopped->rank),
                                        .message = message});
    free(message);
}

static void on_input(void *context, const struct input *input)
{
    run_tell(context, *input);
}

static void on_discovered(void *context)
{
    const struct run *run = context;
    launches_plan(run->launches, run->launch_count);
}

static void on_room_for_output(void *context)
{
    const struct run *run = context;
    for (size_t i = 0; i < run->launch_count; i++)
        launch_resume_output(run->launches[i]);
}

/* A signal that is sent to every joined host arrives here once from each. */
static bool is_repeated_by_hosts(struct run *run, int number)
{
    if (job_is_joined(run->spec->job) && number == run->last_signal &&
        clock_now() - run->last_signal_time < SECOND)
        return true;
    run->last_signal = number;
    run->last_signal_time = clock_now();
    return false;
}

static bool on_interrupt(void *context, const struct interrupt *interrupt)
{
    struct run *run = context;
    if (interrupt->number && is_repeated_by_hosts(run, interrupt->number))
        return true;
    switch (interrupt->kind) {
    case INTERRUPT_STOP:
        /* The user must see at once that Ctrl-C was heard. A terminal drops its own queue too. */
        if (interrupt->number == SIGINT)
            console_skip_backlog(run->shared.console, true);
        run_tell(run, (struct input){.kind = INPUT_SIGNAL,
                                     .index = (size_t)interrupt->number,
                                     .by_scheduler = interrupt->by_scheduler});
        break;
    case INTERRUPT_TIME_UP:
        run_tell(run, (struct input){.kind = INPUT_TIME_UP});
        break;
    case INTERRUPT_USER:
        if (interrupt->by_scheduler)
            run_tell(run, (struct input){.kind = INPUT_WARNED});
        agent_pool_broadcast(
            run->shared.pool,
            &(struct message){.type = MSG_SIGNAL,
                              .signal = {(uint32_t)interrupt->number, interrupt->by_scheduler}});
        break;
    case INTERRUPT_SUSPEND:
        note(LEVEL_NEWS, "Ctrl-Z suspends rankrun but not the job: ranks keep running, and wait "
                         "only once their unread output piles up; resume with fg or bg");
        console_settle(run->shared.console);
        break;
    case INTERRUPT_RESUME:
        run->resumed_at = clock_now();
        run->deadline = NEVER; /* so that the timer is set anew, without the time of the pause */
        break;
    }
    /* A stop that comes after this run's result is meant for the command's next step. */
    return run->supervisor.phase < RUN_SAVING_RECORD || !run->request.is_part_of_command;
}

static void on_deadline(EVENT_ARGS)
{
    struct run *run = context;
    run->deadline = NEVER;
    run_tell(run, (struct input){.kind = INPUT_DEADLINE});
}

static void on_allocation_ending(void *context)
{
    run_tell(context, (struct input){.kind = INPUT_TIME_UP});
}

static void on_time_up(EVENT_ARGS)
{
    on_allocation_ending(context);
}

static void on_allocation_ended(void *context)
{
    run_tell(context,
             (struct input){
                 .kind = INPUT_SIGNAL, .index = SIGTERM, .by_scheduler = true, .is_request = true});
}

static void on_salloc_revoked(EVENT_ARGS)
{
    const struct run *run = context;
    event_del(run->salloc_watcher);
    on_allocation_ended(context);
}

static void watch_allocation(struct run *run)
{
    const struct run_spec *spec = run->spec;
    run->limit_timer = loop_timer(on_time_up, run);
    timer_start(run->limit_timer, run->request.time_limit);
    if (run->request.goal == GOAL_RUN)
        run->allocation_end = allocation_end_watch(
            &spec->slurm_env, spec->job->grace,
            (struct allocation_end_handler){on_allocation_ending, on_allocation_ended, run});
    if (spec->salloc) {
        run->salloc_watcher =
            loop_watcher(spec->salloc->holder_fd, EV_READ, on_salloc_revoked, run);
        event_add(run->salloc_watcher, NULL);
    }
}

/* Actions are performed here, between the loop's turns, so that no callback finds its own object
 * destroyed under it. Returns whether the run is over. */
static bool advance(void *context)
{
    struct run *run = context;
    for (;;) {
        for (struct action action; action_queue_take(&run->supervisor.actions, &action);)
            run_perform_action(run, &action);
        host_checks_advance(run);
        if (run->supervisor.actions.count)
            continue;
        if (!run_wait_is_over(run))
            break;
        run_tell(run, (struct input){.kind = INPUT_WAIT_OVER});
    }
    run_detach_if_due(run, false);
    millis deadline = supervisor_deadline(&run->supervisor);
    if (deadline != run->deadline)
        timer_start(run->deadline_timer, deadline == NEVER ? NEVER : deadline - interrupts_clock());
    run->deadline = deadline;
    return run->supervisor.phase == RUN_DONE;
}

/* In the foreground, the shell may have opened this very file for us. */
static int check_own_log(const struct run *run, struct error *err)
{
    if (!run->spec->job->detach || run->spec->job->is_submitted ||
        faccessat(run->directory.lock_fd, RUN_DIR_OWN_LOG, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    return fail(err,
                "the run directory %s already holds '" RUN_DIR_OWN_LOG
                "', which a detached run would write to",
                run->directory.path);
}

/* A job can run without its usual directory. But a directory that the user has named is needed, and
 * so is that of a detached run, which could not be found otherwise. A submitted job whose record
 * finds no room still runs, as it has Slurm's output file. */
static int open_directory(struct run *run, struct error *err)
{
    const struct job *job = run->spec->job;
    if (run->request.goal != GOAL_RUN)
        return 0;
    const char *wanted = run->request.directory ? run->request.directory : job->run_dir;
    int result = run->request.earlier ? run_dir_reopen(&run->directory, wanted, err)
                                      : run_dir_open(&run->directory, wanted, job->run_id, err);
    if (result == 0 && check_own_log(run, err) < 0)
        result = -1;
    bool is_needed = job->run_dir || job->detach;
    if (result == 0 && (result = record_file_reserve(run->directory.path, err)) < 0) {
        is_needed = is_needed && !job->is_submitted;
        if (!job->run_dir)
            rmdir(run->directory.path);
    }
    if (result < 0) {
        run_dir_close(&run->directory);
        if (is_needed)
            return fail_within(err, "%s; give --run-dir another", err->text);
        note(LEVEL_WARNING, "%s; the job runs without logs, unless you give --run-dir", err->text);
    } else if (job->run_dir && !run_dir_register(&run->directory, job->run_id) && job->detach) {
        note(LEVEL_WARNING,
             "the state directory cannot be written, so the run's id will not find it; "
             "give ps, logs and stop its directory, %s",
             run->directory.path);
    }
    return 0;
}

static enum console_mode choose_console(struct run_request request)
{
    if (request.is_silent)
        return CONSOLE_SILENT;
    return request.goal == GOAL_RUN ? CONSOLE_FULL : CONSOLE_WITHOUT_LOG;
}

static void start_watching(struct run *run)
{
    const struct slurm_run *slurm_run = run->request.slurm_run;
    const struct stored_run *earlier = run->request.earlier;
    const struct salloc *salloc = run->request.is_part_of_command ? NULL : run->spec->salloc;
    millis queued_since = salloc ? salloc->requested : 0;
    run->shared.watch = run_watch_create((struct run_watch_request){
        .directory = run->directory.path,
        .is_continued = earlier != NULL,
        .queued_since = earlier ? stored_run_read_time(earlier->started_text) : queued_since,
        .may_continue = slurm_run && slurm_run_is_in_job(slurm_run)});
    run->shared.breakpoints = breakpoints_create(
        run->shared.console, (struct breakpoints_handlers){on_breakpoints_changed, run});
}

static void describe_watch(void *context, json_t *details)
{
    run_watch_describe(context, details);
}

static void start_recording(struct run *run)
{
    const struct run_spec *spec = run->spec;
    const struct slurm_run *slurm_run = run->request.slurm_run;
    struct recorder_request request = {.directory = run->directory.path,
                                       .allocation = spec->allocation.name,
                                       .earlier = run->request.earlier,
                                       .describe = describe_watch,
                                       .context = run->shared.watch,
                                       .tells_of_events = run->request.goal == GOAL_RUN};
    if (slurm_run) {
        request.slurm = slurm_run->state;
        request.defers_end = slurm_run_is_in_job(slurm_run);
    }
    if (spec->rendezvous)
        request.earlier_attempts = rendezvous_standing(spec->rendezvous)->attempts;
    run->recorder = recorder_create(spec->job, request);
    run->earlier_attempts = recorder_record(run->recorder)->attempts;
    code_record_ask_git(run);
    if (!slurm_run || json_integer_at(slurm_run->state, "allocations") < 2)
        return;
    char *message =
        str_format("run %s goes on in Slurm job %s", spec->job->run_id, slurm_run->job_id);
    events_publish(&(struct run_event){.kind = EVENT_CONTINUED,
                                       .attempt = run->earlier_attempts,
                                       .message = message,
                                       .job = spec->job});
    free(message);
}

/* Whether Slurm's SIGUSR1 or SIGUSR2 counts as telling the ranks to stop. A program may take long
 * to save after that signal. But a signal from days ago has only asked for a checkpoint. */
static bool was_just_warned(const struct supervisor *supervisor)
{
    bool has_own_signal = job_find_argument(&supervisor->job->slurm_args, "--signal") != NULL;
    return supervisor->warned_at &&
           (has_own_signal || supervisor->moment.now - supervisor->warned_at < 15 * MINUTE);
}

static void conclude_allocation(struct run *run)
{
    const struct run_record *record = recorder_record(run->recorder);
    struct strv bad_hosts = {0};
    bad_hosts_list(json_object_get(record->details, "bad_hosts"), &bad_hosts);
    char *why = slurm_run_decide(
        run->request.slurm_run,
        (struct slurm_run_end){run->report.outcome, run->report.host, run->has_host_fallen_silent,
                               was_just_warned(&run->supervisor), record->attempts, &bad_hosts,
                               run->has_bad_host_ended_attempt});
    strv_free(&bad_hosts);
    if (why)
        recorder_queue(run->recorder, why);
    else
        recorder_end(run->recorder);
    recorder_await_saving(run->recorder);
    free(why);
}

static bool is_console_drained(void *context)
{
    return console_is_drained(context);
}

static struct membership list_members(const struct run *run)
{
    const struct run_spec *spec = run->spec;
    struct membership membership = {0};
    struct strv bad_hosts = {0};
    for (size_t i = 0; i < spec->part_count; i++)
        membership_add_role(&membership, &spec->parts[i].hosts, spec->parts[i].job->node_range,
                            run_spec_start_after(spec, i));
    for (uint32_t i = 0; spec->rendezvous && i < spec->hosts.count; i++)
        if (rendezvous_is_vacant(spec->rendezvous, i))
            membership_leave_out(&membership, spec->hosts.items[i].label, ABSENCE_UNJOINED,
                                 interrupts_clock());
    bad_hosts_list(json_object_get(recorder_record(run->recorder)->details, "bad_hosts"),
                   &bad_hosts);
    for (size_t i = 0; i < bad_hosts.count; i++)
        membership_make_spare(&membership, bad_hosts.items[i]);
    strv_free(&bad_hosts);
    return membership;
}

/* The loss of an earlier first host was a failure like any other. */
static struct takeover find_takeover(const struct run_spec *spec)
{
    const struct job_standing *standing =
        spec->rendezvous ? rendezvous_standing(spec->rendezvous) : NULL;
    if (!standing || !standing->run_id)
        return (struct takeover){0};
    note(LEVEL_NEWS, "this host takes run %s over from a first host that was lost",
         standing->run_id);
    return (struct takeover){true, standing->used_restarts + !job_is_elastic(spec->job)};
}

static int set_up(struct run *run, struct error *err)
{
    const struct run_spec *spec = run->spec;
    const struct job *job = spec->job;
    run->host_checks.problems = json_object();
    run->log_budget = log_budget_create(job->log_limit);
    run->shared = (struct launch_context){.job = job,
                                          .goal = run->request.goal,
                                          .pool = agent_pool_create(on_interrupt, run),
                                          .first_health = json_object(),
                                          .tell = on_input,
                                          .publish = run_publish,
                                          .discovered = on_discovered,
                                          .inspected = run_on_inspected,
                                          .context = run};
    run->shared.console = console_create(job, choose_console(run->request), run->log_budget,
                                         on_room_for_output, run, err);
    if (!run->shared.console || open_directory(run, err) < 0)
        return -1;
    run->shared.logs = log_store_create(run->log_budget, on_room_for_output, run);
    run->shared.run_directory = run->directory.path;
    run->shared.current_directory = run->current_directory = get_current_dir_name();
    for (size_t i = 0; i < spec->warnings.count; i++)
        note(LEVEL_WARNING, "%s", spec->warnings.items[i]);
    start_watching(run);
    start_recording(run);
    log_store_begin(run->shared.logs, run->directory.path, run->earlier_attempts > 0);
    run->deadline_timer = loop_timer(on_deadline, run);
    control_requests_open(run);
    watch_allocation(run);
    if (run->request.goal == GOAL_RUN && !run->request.is_part_of_command)
        bad_hosts_warn(&spec->hosts);
    supervisor_begin(&run->supervisor, job, list_members(run), find_takeover(spec),
                     interrupts_clock());
    return 0;
}

static void tear_down(struct run *run)
{
    capture_cancel(&run->git_question);
    capture_cancel(&run->code_question);
    event_release(&run->deadline_timer);
    event_release(&run->limit_timer);
    event_release(&run->salloc_watcher);
    allocation_end_destroy(run->allocation_end);
    control_files_close(&run->control_files);
    if (run->spec->rendezvous)
        rendezvous_admit(run->spec->rendezvous, (struct arrival_handler){0});
    host_checks_free(&run->host_checks);
    json_decref(run->shared.first_health);
    agent_pool_destroy(run->shared.pool);
    recorder_destroy(run->recorder);
    run_watch_destroy(run->shared.watch);
    breakpoints_destroy(run->shared.breakpoints);
    json_decref(run->stall_finding);
    if (run->request.is_part_of_command && run->directory.path)
        run_dir_unregister(run->spec->job->run_id);
    run_dir_close(&run->directory);
    log_store_destroy(run->shared.logs);
    console_destroy(run->shared.console);
    log_budget_release(run->log_budget);
    supervisor_free(&run->supervisor);
    exit_report_free(&run->report);
    strv_free(&run->ps_requests);
    free(run->current_directory);
}

static int exit_status(const struct run *run)
{
    const struct job *job = run->spec->job;
    bool prints_result = !run->request.is_part_of_command && !job->detach &&
                         (job->json || run->request.goal == GOAL_PLAN);
    int status = run->report.outcome.exit_code;
    bool has_lost_result = prints_result && console_has_lost_result(run->shared.console);
    return status == 0 && has_lost_result ? STATUS_OWN_FAILURE : status;
}

/* Kubernetes replaces only a pod that has failed, and the peers then wait for its successor. */
static bool is_evicted(const struct run *run)
{
    return run->spec->rendezvous && kubernetes_replaces_hosts(run->spec->job) &&
           run->supervisor.was_signalled && run->report.outcome.status == OUTCOME_STOPPED &&
           run->supervisor.stop_status == STATUS_SIGNAL_BASE + SIGTERM;
}

int run_perform(const struct run_spec *spec, struct run_request request, struct error *err)
{
    struct run run = {.spec = spec, .request = request, .deadline = NEVER};
    int status = set_up(&run, err);
    if (status == 0) {
        loop_run(advance, &run, NEVER);
        status = is_evicted(&run) ? run.supervisor.stop_status : exit_status(&run);
        if (is_evicted(&run))
            rendezvous_leave(spec->rendezvous);
        else if (spec->rendezvous && run.report.outcome.status == OUTCOME_STOPPED)
            rendezvous_note_stop(spec->rendezvous);
        bool is_in_job = request.slurm_run && slurm_run_is_in_job(request.slurm_run);
        if (is_in_job)
            conclude_allocation(&run);
        recorder_await_command(run.recorder);
        if (is_in_job || spec->job->on_event.count)
            loop_run(is_console_drained, run.shared.console, SECOND);
    }
    tear_down(&run);
    return status;
}
