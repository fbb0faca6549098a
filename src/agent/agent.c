#include "agent/agent.h"

#include "agent/host/host_limits.h"
#include "agent/host/host_setup.h"
#include "agent/keeper.h"
#include "agent/monitor/inspection.h"
#include "agent/monitor/sampler.h"
#include "agent/mpi/shim_commands.h"
#include "agent/ranks/grace_logs.h"
#include "agent/ranks/ranks.h"
#include "agent/ranks/signal_dedup.h"
#include "agent/ranks/teardown.h"
#include "base/env.h"
#include "base/slurm_daemon.h"
#include "base/status.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define HOST_CONFIG_TIMEOUT (5 * MINUTE)
/* A scheduler signals every process of a job. If the controller has got the same SIGTERM, its
 * MSG_STOP comes within this time, and the host does not count as leaving. */
#define WAIT_FOR_CONTROLLER ((millis)300)

/* Each is less than the CLEARING_TIME for which the controller waits. */
#define SPOOL_SENDING_TIME (6 * SECOND)
#define CACHE_SAVING_TIME (6 * SECOND)

#define SLURM_SIGNAL_WAIT ((millis)200)
#define SLURM_WARNING_WAIT (2 * SECOND)

struct agent {
    struct channel *channel;
    struct host_setup host_setup;
    struct ranks *ranks;
    struct fork_servers *servers;
    struct hook_server *hook_server;
    struct teardown *teardown;
    struct grace_logs *grace_logs;
    struct shim_commands *shim_commands;
    struct inspection *inspection;
    struct sampler *sampler;
    struct signal_dedup *dedup;
    struct event *leaving_timer;
    struct strv login_env;
    pid_t keeper;
    millis longest_silence;
    bool configured;
    bool in_slurm_job;
    bool has_awaited_slurm; /* for this batch of ended children */
    bool controller_away;
    struct stopped stop_report;
    struct event *spool_timer;
    bool is_stop_due; /* no process is left, and the report is still to be sent */
    bool stopped;
    bool is_leaving;
};

static void on_stopped(void *context, size_t leftovers, const char *survivors);

static void report_stopped_if_due(void *context);

static void begin_attempt(struct agent *agent)
{
    agent->ranks = ranks_create(agent->channel, agent->servers, agent->hook_server,
                                report_stopped_if_due, agent);
    agent->inspection = inspection_create(agent->channel, agent->ranks);
    agent->sampler = sampler_create(agent->channel, agent->ranks);
    agent->teardown =
        teardown_create(agent->ranks, &agent->host_setup.container.holder, on_stopped, agent);
    agent->grace_logs = grace_logs_create();
    host_setup_init(&agent->host_setup, agent->channel);
    agent->configured = agent->stopped = false;
}

static void end_attempt(struct agent *agent)
{
    inspection_destroy(agent->inspection);
    sampler_destroy(agent->sampler);
    host_setup_free(&agent->host_setup);
    teardown_destroy(agent->teardown);
    ranks_destroy(agent->ranks);
    grace_logs_destroy(agent->grace_logs);
}

static void stop(struct agent *agent, int number)
{
    host_setup_abandon(&agent->host_setup);
    inspection_cancel(agent->inspection);
    teardown_begin(agent->teardown, number, agent->host_setup.config.grace);
}

static void accept_host_config(struct agent *agent, struct host_config *config)
{
    if (agent->stopped && agent->is_leaving) {
        channel_close(agent->channel);
    } else if (agent->stopped) {
        end_attempt(agent);
        env_install(&agent->login_env); /* the last attempt has set variables for hwloc */
        begin_attempt(agent);
    }
    if (agent->configured || teardown_has_begun(agent->teardown))
        return;
    agent->configured = true;
    agent->longest_silence = config->link_can_be_cut ? config->lost_timeout : NEVER;
    channel_keep_alive(agent->channel, config->lost_timeout);
    host_setup_begin(&agent->host_setup, config);
}

static void start_rank(struct agent *agent, struct start *start)
{
    if (!agent->host_setup.ready || start->argv.count == 0)
        return;
    if (start->only_preloads) {
        ranks_preload(agent->ranks, &agent->host_setup.exec_env, start);
        return;
    }
    host_setup_stop_listening(&agent->host_setup);
    grace_logs_add_rank(agent->grace_logs, start->rank, &start->log);
    const struct exec_env *exec_env = &agent->host_setup.exec_env;
    ranks_start(agent->ranks, exec_env, start,
                pmi_stubs_take_fds(agent->host_setup.stubs, exec_env, start));
    inspection_schedule_ras_poll(agent->inspection, exec_env);
}

static bool is_user_signal(int number)
{
    return number == SIGUSR1 || number == SIGUSR2;
}

static void deliver(void *context, int number)
{
    const struct agent *agent = context;
    if (!is_user_signal(number)) {
        teardown_signal_now(agent->teardown, number);
        return;
    }
    struct pids alive = {0};
    ranks_list_alive(agent->ranks, &alive);
    deliver_user_signal(&alive, number);
    ranks_keep_user_signal(agent->ranks, number);
    pids_free(&alive);
}

static void hear_of_signal(struct agent *agent, int number, enum signal_path source)
{
    if (!is_user_signal(number) && teardown_has_begun(agent->teardown) &&
        source == SIGNAL_VIA_CONTROLLER)
        return;
    if (!is_user_signal(number))
        stop(agent, 0);
    signal_dedup_hear(agent->dedup, number, source);
}

static void obey_signal(struct agent *agent, const struct message *message)
{
    int number = (int)message->signal.number;
    if (message->signal.by_scheduler && agent->in_slurm_job)
        hear_of_signal(agent, number, SIGNAL_VIA_CONTROLLER);
    else if (message->type == MSG_STOP)
        stop(agent, number);
    else if (is_user_signal(number))
        deliver(agent, number);
}

static void serve_launcher(struct agent *agent, struct message *message)
{
    struct host_setup *host_setup = &agent->host_setup;
    if (message->type == MSG_LAUNCHING)
        pmi_stubs_note_launcher_env(host_setup->stubs, &message->launcher_env);
    else if (message->type == MSG_SHIM_COMMAND && host_setup->ready)
        shim_commands_run(agent->shim_commands, &host_setup->exec_env, &message->shim_command);
    else if (message->type == MSG_RELEASE)
        pmi_stubs_release(host_setup->stubs, message->released);
    else if (message->type == MSG_LEFT_MPI)
        pmi_stubs_watch_for_stranded(host_setup->stubs, message->departure);
}

static void on_message(void *context, struct message *message)
{
    struct agent *agent = context;
    agent->controller_away = message->type == MSG_AWAY;
    ranks_allow_spooling(agent->ranks, agent->controller_away);
    switch (message->type) {
    case MSG_CONFIGURE:
        accept_host_config(agent, &message->config);
        break;
    case MSG_PROBE:
        if (agent->host_setup.probes)
            probes_make(agent->host_setup.probes, &message->probe);
        break;
    case MSG_STOP_LISTENING:
        host_setup_stop_listening(&agent->host_setup);
        channel_send(agent->channel, &(struct message){.type = MSG_STOPPED_LISTENING});
        break;
    case MSG_START:
        start_rank(agent, &message->start);
        break;
    case MSG_CREDIT:
        ranks_grant(agent->ranks, &message->credit);
        break;
    case MSG_INPUT:
        ranks_input(agent->ranks, message->input);
        break;
    case MSG_SIGNAL:
    case MSG_STOP:
        obey_signal(agent, message);
        break;
    case MSG_INSPECT:
        if (!teardown_has_begun(agent->teardown))
            inspection_begin(agent->inspection, &agent->host_setup.exec_env, message->inspect);
        break;
    case MSG_SAMPLE:
        if (!teardown_has_begun(agent->teardown))
            sampler_answer(agent->sampler, &message->sample);
        break;
    case MSG_RECLAIM_INPUT:
        ranks_reclaim_input(agent->ranks);
        break;
    case MSG_DEBUGGER_INPUT:
        ranks_debugger_input(agent->ranks, &message->debugger_input);
        break;
    case MSG_KILL:
        teardown_kill_now(agent->teardown);
        break;
    default:
        serve_launcher(agent, message);
        break;
    }
}

static void on_closed(void *context, const char *problem)
{
    struct agent *agent = context;
    if (problem)
        fprintf(stderr, "rankrun's agent cannot understand its controller: %s\n", problem);
    grace_logs_begin(agent->grace_logs, agent->host_setup.config.grace);
    ranks_divert_output(agent->ranks, grace_logs_write, agent->grace_logs);
    stop(agent, SIGTERM);
}

static void leave(struct agent *agent, char *reason)
{
    agent->is_leaving = true;
    if (!teardown_has_begun(agent->teardown))
        channel_send(agent->channel, &(struct message){.type = MSG_LEAVING, .reason = reason});
    free(reason);
}

static void on_silence(void *context, millis silence)
{
    struct agent *agent = context;
    ranks_allow_spooling(agent->ranks, true);
    if (agent->controller_away || silence < agent->longest_silence)
        return;
    /* A controller that was only frozen will read this when it wakes. */
    leave(agent, str_format("its agent heard nothing from rankrun for %s (--lost-timeout)",
                            duration_format(agent->longest_silence).text));
    channel_close(agent->channel);
    on_closed(agent, NULL);
}

static void on_leaving(EVENT_ARGS)
{
    struct agent *agent = context;
    leave(agent, str_copy(getppid() == agent->keeper ? "its agent was sent SIGTERM"
                                                     : "its agent's keeper process was killed"));
    stop(agent, SIGTERM);
}

static void on_slurms_signal(struct agent *agent, int number, enum signal_path source)
{
    channel_send(agent->channel,
                 &(struct message){.type = MSG_SCHEDULED, .signal = {(uint32_t)number, true}});
    if (number != SIGNAL_TIME_IS_SHORT)
        hear_of_signal(agent, number, source);
}

static void on_signal(void *context, int number, struct signal_origin origin)
{
    struct agent *agent = context;
    if (number == SIGNAL_FROM_KEEPER && origin.sender == agent->keeper)
        on_slurms_signal(agent, origin.value, SIGNAL_VIA_KEEPER);
    else if (process_is_slurms(origin.sender))
        on_slurms_signal(agent, number, SIGNAL_VIA_DIRECT);
    else if (number == SIGTERM && !timer_is_running(agent->leaving_timer))
        timer_start(agent->leaving_timer, WAIT_FOR_CONTROLLER);
}

static bool has_one_rank_left(const struct agent *agent)
{
    struct pids alive = {0};
    ranks_list_alive(agent->ranks, &alive);
    bool has_one = alive.count == 1;
    pids_free(&alive);
    return has_one;
}

/* Slurm may signal the ranks before the agent. Their deaths would then pass for failures. Under
 * --until-done their exits after saving would pass for the end of the work, and end the run for
 * good. That wait is longer, so only the host's last rank causes it. */
static void await_slurms_signal(struct agent *agent, int wait_status)
{
    const struct host_config *config = &agent->host_setup.config;
    if (!agent->in_slurm_job || teardown_has_begun(agent->teardown))
        return;
    bool may_have_saved = wait_status == 0 && config->until_done && has_one_rank_left(agent);
    bool may_have_died =
        status_of_end(wait_status) == STATUS_SIGNAL_BASE + SIGTERM && !agent->has_awaited_slurm;
    if (!may_have_saved && !may_have_died)
        return;
    agent->has_awaited_slurm = true;
    millis wait = SLURM_SIGNAL_WAIT;
    sigset_t awaited;
    siginfo_t info;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGTERM);
    if (may_have_saved) {
        wait = min_millis(SLURM_WARNING_WAIT, config->lost_timeout / 4); /* no heartbeat is sent */
        sigaddset(&awaited, SIGUSR1);
        sigaddset(&awaited, SIGUSR2);
    }
    struct timespec longest = timespec_of(wait);
    if (sigtimedwait(&awaited, &info, &longest) > 0)
        on_signal(agent, info.si_signo, (struct signal_origin){info.si_pid, 0});
}

static void on_reaping(void *context, pid_t pid, int wait_status)
{
    struct agent *agent = context;
    if (ranks_include(agent->ranks, pid) || fork_servers_includes(agent->servers, pid))
        await_slurms_signal(agent, wait_status);
}

static void on_children_reaped(void *context)
{
    struct agent *agent = context;
    agent->has_awaited_slurm = false;
    teardown_advance(agent->teardown);
}

/* MSG_STOPPED comes last, so it waits for the output that is in the spools, and for the
 * compile caches that a spare may need. */
static void report_stopped_if_due(void *context)
{
    struct agent *agent = context;
    if (!agent->is_stop_due || ranks_have_spooled_output(agent->ranks) ||
        agent->host_setup.compile_caches.copying)
        return;
    agent->is_stop_due = false;
    event_del(agent->spool_timer);
    grace_logs_finish(agent->grace_logs);
    channel_send(agent->channel,
                 &(struct message){.type = MSG_STOPPED, .stopped = agent->stop_report});
    str_replace(&agent->stop_report.survivors, NULL);
    agent->stopped = true;
}

static void on_spools_overdue(EVENT_ARGS)
{
    struct agent *agent = context;
    if (agent->controller_away)
        timer_start(agent->spool_timer, SPOOL_SENDING_TIME);
    else
        ranks_cut_spools(agent->ranks);
}

static void on_stopped(void *context, size_t leftovers, const char *survivors)
{
    struct agent *agent = context;
    ranks_close_streams(agent->ranks);
    host_setup_vacate(&agent->host_setup);
    agent->stop_report = (struct stopped){(uint32_t)leftovers, str_copy_or_null(survivors)};
    agent->is_stop_due = true;
    timer_start(agent->spool_timer, SPOOL_SENDING_TIME);
    compile_caches_save(&agent->host_setup.compile_caches, CACHE_SAVING_TIME, report_stopped_if_due,
                        agent);
    report_stopped_if_due(agent);
}

static bool is_finished(void *context)
{
    const struct agent *agent = context;
    return agent->stopped && !channel_is_open(agent->channel) &&
           !grace_logs_are_busy(agent->grace_logs);
}

static void serve(struct agent *agent, struct cipher *cipher)
{
    agent->channel =
        channel_create(STDIN_FILENO, STDOUT_FILENO,
                       (struct channel_handlers){on_message, on_closed, on_silence, agent});
    channel_encrypt(agent->channel, cipher);
    agent->shim_commands = shim_commands_create(agent->channel);
    agent->dedup = signal_dedup_create(deliver, agent);
    agent->servers = fork_servers_create(agent->channel);
    agent->hook_server = hook_server_create(agent->channel);
    agent->leaving_timer = loop_timer(on_leaving, agent);
    agent->spool_timer = loop_timer(on_spools_overdue, agent);
    begin_attempt(agent);
    channel_keep_alive(agent->channel, HOST_CONFIG_TIMEOUT);
    channel_send(agent->channel, &(struct message){.type = MSG_HELLO});

    loop_run(is_finished, agent, NEVER);

    subprocess_observe((struct reaping_observer){0});
    loop_watch_signals((const int[]){SCHEDULER_SIGNALS, SIGNAL_FROM_KEEPER, 0}, NULL, NULL);
    event_release(&agent->spool_timer);
    event_release(&agent->leaving_timer);
    signal_dedup_destroy(agent->dedup);
    shim_commands_destroy(agent->shim_commands);
    end_attempt(agent);
    fork_servers_destroy(agent->servers);
    hook_server_destroy(agent->hook_server);
    channel_destroy(agent->channel);
}

/* srun sends the binary to all nodes if any lacks it, and stalls unless every task reads. */
static void discard_step_input(EVENT_ARGS)
{
    char bytes[64 << 10];
    if (read(event_fd, bytes, sizeof bytes) <= 0)
        watcher_close(context);
}

int agent_run(struct cipher *cipher, int step_input)
{
    struct agent agent = {.keeper = getpid(),
                          .longest_silence = HOST_CONFIG_TIMEOUT,
                          .in_slurm_job = getenv("SLURM_JOB_ID") != NULL};
    host_limits_allow_locking();
    if (keeper_split() < 0) {
        fprintf(stderr, "rankrun's agent cannot start: %s\n", strerror(errno));
        cipher_destroy(cipher);
        return STATUS_OWN_FAILURE;
    }
    loop_watch_signals((const int[]){SCHEDULER_SIGNALS, SIGNAL_FROM_KEEPER, 0}, on_signal, &agent);
    subprocess_observe((struct reaping_observer){on_reaping, on_children_reaped, &agent});
    strv_add_array(&agent.login_env, environ);
    struct event *input_watcher =
        step_input < 0 ? NULL
                       : loop_watcher(step_input, EV_READ, discard_step_input, &input_watcher);
    if (input_watcher)
        event_add(input_watcher, NULL);
    serve(&agent, cipher);
    watcher_close(&input_watcher);
    strv_free(&agent.login_env);
    return 0;
}
