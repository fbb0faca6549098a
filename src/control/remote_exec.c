#include "control/remote_exec.h"

#include "base/file.h"
#include "base/signals.h"
#include "base/text.h"
#include "control/host_health.h"
#include "job/bounds.h"
#include "job/ranges.h"
#include "output/events.h"
#include "output/fetch_progress.h"
#include "plan/container.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define SLOW (10 * SECOND)
#define EXIT_TIME (2 * SECOND)
enum { WINDOW = 1 << 20, MOST_KEPT = 256 << 20 };

static void set_busy(struct remote_exec *remote, struct exec_target *target, bool is_busy)
{
    remote->busy_count += (size_t)is_busy - (size_t)target->is_busy;
    target->is_busy = is_busy;
    struct exec_io io = target->io;
    if (is_busy)
        return;
    target->io = (struct exec_io){0};
    if (io.ended)
        io.ended(io.context);
}

void remote_exec_note_problem(struct remote_exec *remote, size_t host, char *owned)
{
    if (remote->targets[host].problem)
        free(owned);
    else
        remote->targets[host].problem = owned;
}

/* The problem may be NULL. */
static void drop_host(struct remote_exec *remote, size_t host, char *problem)
{
    remote_exec_note_problem(remote, host, problem);
    remote->targets[host].is_gone = true;
    agent_dismiss(remote->agents, host);
    set_busy(remote, &remote->targets[host], false);
}

static void grant(struct remote_exec *remote, size_t host, uint32_t stream, uint32_t amount)
{
    agent_send(remote->agents, host,
               &(struct message){.type = MSG_CREDIT,
                                 .credit = {remote->targets[host].task, stream, amount}});
}

static void on_output(struct remote_exec *remote, size_t host, const struct output *output)
{
    struct exec_target *target = &remote->targets[host];
    if (output->stream == STREAM_OUT && target->io.heard) {
        target->io.heard(target->io.context, output->bytes);
        return;
    }
    buffer_add(&target->output[output->stream], output->bytes.data, output->bytes.length);
    remote->kept_bytes += output->bytes.length;
    grant(remote, host, output->stream, (uint32_t)output->bytes.length);
    if (remote->kept_bytes > MOST_KEPT &&
        target->output[output->stream].length > MOST_KEPT / 2 / remote->count)
        drop_host(remote, host,
                  str_format("it was stopped, as the hosts' output exceeds %d MiB; write it to a "
                             "file, or use 'rankrun run --ranks-per-node 1'",
                             MOST_KEPT >> 20));
}

static void on_task_ended(struct remote_exec *remote, size_t host, const struct ended *ended)
{
    struct exec_target *target = &remote->targets[host];
    target->has_ended = true;
    target->wait_status = (int)ended->wait_status;
    if (ended->start_error)
        remote_exec_note_problem(remote, host, str_copy(ended->start_error));
    set_busy(remote, target, false);
}

/* Frees the start's lists. */
static void start_task(struct remote_exec *remote, size_t host, struct start start,
                       const struct exec_io *io)
{
    struct exec_target *target = &remote->targets[host];
    struct message message = {.type = MSG_START, .start = start};
    target->has_ended = false;
    if (remote_exec_can_use(remote, host)) {
        for (size_t stream = 0; stream < STREAM_COUNT; stream++) {
            remote->kept_bytes -= target->output[stream].length;
            target->output[stream].length = 0;
        }
        message.start.rank = ++target->task;
        message.start.credit = WINDOW;
        message.start.memory_node = NO_NUMA;
        message.start.gets_input = io != NULL;
        strv_printf(&message.start.env, "RANKRUN_HOST=%s",
                    remote->setting.hosts->items[host].label);
        target->io = io ? *io : (struct exec_io){0};
        set_busy(remote, target, true);
        agent_send(remote->agents, host, &message);
    }
    message_free(&message);
}

void remote_exec_start(struct remote_exec *remote, size_t host, const struct strv *argv,
                       const struct exec_io *io)
{
    struct start start = {.names_program = true};
    strv_add_all(&start.argv, argv);
    start_task(remote, host, start, io);
}

struct strv remote_exec_enter_as_rank(const struct host_facts *facts, enum device_kind kind,
                                      const char *script)
{
    struct strv argv = {0};
    size_t wrapper_length = min_size(facts->wrapper_length, facts->argv_start.count);
    for (size_t i = 0; i < wrapper_length; i++) {
        strv_add(&argv, facts->argv_start.items[i]);
        if (container_takes_device_flag(&facts->argv_start, i))
            container_add_device_flag(&argv, kind);
    }
    const char *program =
        wrapper_length < facts->argv_start.count ? facts->argv_start.items[wrapper_length] : "";
    strv_add_each(&argv, "/bin/sh", "-c", script, "sh");
    strv_add(&argv, text_starts_with(path_last_name(program), "python") ? program : "python3");
    return argv;
}

static void start_program(struct remote_exec *remote, size_t host)
{
    const struct job *job = remote->setting.job;
    struct start start = {0};
    strv_add_all(&start.argv, &remote->targets[host].facts.argv_start);
    job_add_arguments(job, &start.argv);
    start_task(remote, host, start, NULL);
}

static void set_timeout(struct remote_exec *remote, millis timeout)
{
    remote->deadline = interrupts_clock() + timeout;
    timer_start(remote->timer, timeout);
}

static void stop(struct remote_exec *remote, int number, bool by_scheduler)
{
    agent_group_broadcast(
        remote->agents,
        &(struct message){.type = MSG_STOP, .signal = {(uint32_t)number, by_scheduler}});
    for (size_t i = 0; i < remote->count; i++)
        if (!agent_is_linked(remote->agents, i))
            drop_host(remote, i, NULL);
    set_timeout(remote, remote->setting.job->grace + CLEARING_TIME);
}

static void follow_stop_request(struct remote_exec *remote, int number, bool by_scheduler)
{
    if (!remote->stop_signal) {
        remote->stop_signal = number;
        stop(remote, number, by_scheduler);
    } else if (!by_scheduler && (number == SIGINT || number == SIGQUIT)) {
        agent_group_broadcast(remote->agents, &(struct message){.type = MSG_KILL});
        set_timeout(remote, EXIT_TIME);
    }
}

/* The agent has passed SIGUSR1 or SIGUSR2 to its task. The user's program may handle that signal,
 * but rankrun's own tasks die of it. */
static void on_slurms_signal(struct remote_exec *remote, uint32_t number)
{
    bool is_user_signal = number == SIGUSR1 || number == SIGUSR2;
    if (!is_user_signal || !remote->setting.starts_program)
        follow_stop_request(remote, SIGTERM, true);
}

static void on_message(void *context, size_t host, struct message *message)
{
    struct remote_exec *remote = context;
    struct exec_target *target = &remote->targets[host];
    if (message->type == MSG_READY && !target->facts.program) {
        target->facts = message->ready.facts;
        message->ready.facts = (struct host_facts){0};
        set_busy(remote, target, false);
        if (remote->setting.starts_program)
            start_program(remote, host);
    } else if (message->type == MSG_REFUSED) {
        target->is_unhealthy = message->refusal.is_unhealthy;
        target->refusal_status = (int)message->refusal.status;
        remote_exec_note_problem(remote, host, str_copy(message->refusal.reason));
        set_busy(remote, target, false);
    } else if (message->type == MSG_OUTPUT && message->output.rank == target->task) {
        on_output(remote, host, &message->output);
    } else if (message->type == MSG_INPUT_TAKEN && target->io.input_taken) {
        target->io.input_taken(target->io.context, message->input_taken);
    } else if (message->type == MSG_ENDED && message->ended.rank == target->task) {
        on_task_ended(remote, host, &message->ended);
    } else if (message->type == MSG_LEAVING) {
        remote_exec_note_problem(remote, host, str_copy(message->reason));
    } else if (message->type == MSG_FETCHING && !remote->stop_signal && !remote->is_closing) {
        fetch_progress_tell(&remote->fetching_told_at, remote->setting.hosts->items[host].label,
                            message->reason);
        set_timeout(remote, remote->setting.start_timeout);
    } else if (message->type == MSG_WARNING) {
        strv_add(&target->warnings, message->reason);
    } else if (message->type == MSG_SIGNAL && remote->setting.rendezvous) {
        kill(getpid(), (int)message->signal.number); /* a joined host has got it */
    } else if (message->type == MSG_SCHEDULED) {
        on_slurms_signal(remote, message->signal.number);
    } else if (message->type == MSG_STOPPED) {
        const char *survivors = message->stopped.survivors;
        drop_host(remote, host,
                  survivors ? str_format("still there despite SIGKILL: %s", survivors) : NULL);
    }
}

static void on_linked(void *context, size_t host, bool can_be_cut)
{
    struct remote_exec *remote = context;
    struct message message = {.type = MSG_CONFIGURE, .config = remote->setting.config};
    message.config.link_can_be_cut = can_be_cut;
    host_health_configure(remote->setting.first_health, &remote->setting.hosts->items[host],
                          &message.config);
    agent_send(remote->agents, host, &message);
}

static void on_lost(void *context, size_t host, const char *reason, bool fell_silent)
{
    (void)fell_silent;
    struct remote_exec *remote = context;
    drop_host(remote, host, remote->is_closing ? NULL : str_copy(reason));
}

static bool on_interrupt(void *context, const struct interrupt *interrupt)
{
    struct remote_exec *remote = context;
    bool is_users_program = remote->setting.starts_program;
    if (interrupt->kind == INTERRUPT_STOP)
        follow_stop_request(remote, interrupt->number, interrupt->by_scheduler);
    else if (interrupt->kind == INTERRUPT_USER && is_users_program)
        agent_group_broadcast(
            remote->agents,
            &(struct message){.type = MSG_SIGNAL,
                              .signal = {(uint32_t)interrupt->number, interrupt->by_scheduler}});
    else if (interrupt->kind == INTERRUPT_SUSPEND && is_users_program)
        note(LEVEL_NEWS, "Ctrl-Z suspends rankrun but not the command, which keeps running on the "
                         "hosts; resume with fg or bg");
    else if (interrupt->kind == INTERRUPT_RESUME && timer_is_running(remote->timer))
        timer_start(remote->timer, remote->deadline - interrupts_clock());
    return interrupt->kind == INTERRUPT_STOP;
}

static char *explain_lateness(const struct remote_exec *remote, size_t host)
{
    if (remote->stop_signal || remote->is_closing)
        return str_copy("it never confirmed that its processes have ended");
    if (remote->targets[host].facts.program)
        return str_copy("it did not finish in time; a file system or a driver there may hang");
    char *why = agent_is_linked(remote->agents, host)
                    ? str_copy("its setup, directory or container is slow")
                    : agent_explain(remote->agents, host);
    str_replace(&why, str_format("not ready after %s (--start-timeout): %s",
                                 duration_format(remote->setting.start_timeout).text,
                                 why ? why : "its agent never reported"));
    return why;
}

/* The job's own program takes as long as it likes. */
static bool runs_program(const struct remote_exec *remote, size_t host)
{
    return remote->setting.starts_program && remote->targets[host].task && !remote->stop_signal &&
           !remote->is_closing;
}

static void on_overdue(EVENT_ARGS)
{
    struct remote_exec *remote = context;
    for (size_t i = 0; i < remote->count; i++)
        if (remote->targets[i].is_busy && !runs_program(remote, i))
            drop_host(remote, i, explain_lateness(remote, i));
}

static void on_slow(EVENT_ARGS)
{
    const struct remote_exec *remote = context;
    struct strv labels = {0};
    for (size_t i = 0; i < remote->count; i++)
        if (remote->targets[i].is_busy)
            strv_add(&labels, remote->setting.hosts->items[i].label);
    char *text = ranges_fold(&labels);
    if (!remote->setting.job->quiet)
        note(LEVEL_NEWS, "still waiting for %.200s", text);
    free(text);
    strv_free(&labels);
}

static bool is_idle(void *context)
{
    return ((struct remote_exec *)context)->busy_count == 0;
}

void remote_exec_wait(struct remote_exec *remote, millis timeout)
{
    struct event *slow = loop_timer(on_slow, remote);
    timer_start(slow, SLOW);
    if (timeout != NEVER && !remote->stop_signal)
        set_timeout(remote, timeout);
    agent_group_flush(remote->agents);
    loop_run(is_idle, remote, NEVER);
    event_del(remote->timer);
    event_release(&slow);
}

struct remote_exec_setting remote_exec_setting_of(const struct run_spec *spec, bool in_context)
{
    const struct host_config *full = &spec->config;
    struct host_config bare = {
        .directory = "/", .grace = full->grace, .lost_timeout = full->lost_timeout};
    struct remote_exec_setting setting = {.job = spec->job,
                                          .hosts = &spec->hosts,
                                          .engine = spec->choice.engine,
                                          .engine_env = &spec->engine_env,
                                          .ssh = &spec->ssh,
                                          .start_timeout = spec->job->start_timeout,
                                          .config = in_context ? *full : bare,
                                          .rendezvous = spec->rendezvous};
    setting.config.socket_dir = NULL;
    setting.config.preload = setting.config.health_checks = (struct strv){0};
    setting.config.wants_devices = setting.config.has_python_hook = false;
    setting.config.reads_health = setting.config.moves_compile_caches = false;
    return setting;
}

void remote_exec_add_health_gate(struct remote_exec_setting *setting, const struct run_spec *spec)
{
    setting->config.wants_devices = spec->config.wants_devices;
    setting->config.reads_health = spec->config.reads_health;
    setting->config.health_checks = spec->config.health_checks;
}

static int add_agents(struct remote_exec *remote, struct agent_pool *pool,
                      struct remote_exec_setting setting, struct error *err)
{
    *remote =
        (struct remote_exec){.setting = setting,
                             .pool = pool ? pool : agent_pool_create(on_interrupt, remote),
                             .owns_pool = !pool,
                             .targets = mem_array(setting.hosts->count, sizeof *remote->targets),
                             .count = setting.hosts->count,
                             .timer = loop_timer(on_overdue, remote)};
    remote->agents = agent_group_create(
        remote->pool, (struct agent_handlers){on_linked, on_message, on_lost, remote, false});
    struct engine_request request = {.job = setting.job,
                                     .hosts = setting.hosts,
                                     .env = setting.engine_env,
                                     .ssh = setting.ssh,
                                     .rendezvous = setting.rendezvous};
    if (agent_group_add(remote->agents, setting.engine, request, err) < 0)
        return -1;
    for (size_t i = 0; i < remote->count; i++)
        set_busy(remote, &remote->targets[i], true);
    return 0;
}

int remote_exec_open(struct remote_exec *remote, struct remote_exec_setting setting,
                     struct error *err)
{
    if (add_agents(remote, NULL, setting, err) < 0)
        return -1;
    remote_exec_wait(remote, setting.start_timeout);
    return 0;
}

void remote_exec_begin(struct remote_exec *remote, struct agent_pool *pool,
                       struct remote_exec_setting setting)
{
    struct error err;
    bool has_failed = add_agents(remote, pool, setting, &err) < 0;
    for (size_t i = 0; i < remote->count && has_failed; i++)
        remote_exec_note_problem(remote, i, str_copy(err.text));
    set_timeout(remote, has_failed ? 0 : setting.start_timeout);
}

static bool has_finished(void *context)
{
    return agent_group_has_finished(((struct remote_exec *)context)->agents);
}

static void begin_dismissal(struct remote_exec *remote)
{
    remote->is_closing = true;
    for (size_t i = 0; i < remote->count; i++)
        set_busy(remote, &remote->targets[i], !remote->targets[i].is_gone);
    stop(remote, SIGTERM, false);
}

void remote_exec_dismiss(struct remote_exec *remote)
{
    if (remote->is_closing)
        return;
    begin_dismissal(remote);
    remote_exec_wait(remote, NEVER);
    loop_run(has_finished, remote, EXIT_TIME);
}

bool remote_exec_advance_dismissal(struct remote_exec *remote)
{
    if (!remote->is_closing)
        begin_dismissal(remote);
    if (remote->busy_count)
        return false;
    if (!remote->awaits_engine)
        set_timeout(remote, EXIT_TIME);
    remote->awaits_engine = true;
    return has_finished(remote) || !timer_is_running(remote->timer);
}

void remote_exec_close(struct remote_exec *remote)
{
    if (remote->pool)
        remote_exec_dismiss(remote);
    remote_exec_release(remote);
}

void remote_exec_release(struct remote_exec *remote)
{
    if (!remote->pool)
        return;
    for (struct exec_target *target = remote->targets; target < remote->targets + remote->count;
         target++) {
        free(target->problem);
        strv_free(&target->warnings);
        host_facts_free(&target->facts);
        for (size_t stream = 0; stream < STREAM_COUNT; stream++)
            buffer_free(&target->output[stream]);
    }
    free(remote->targets);
    event_release(&remote->timer);
    agent_group_release(remote->agents, false);
    if (remote->owns_pool)
        agent_pool_destroy(remote->pool);
}

bool remote_exec_can_use(const struct remote_exec *remote, size_t host)
{
    return !remote->targets[host].problem && !remote->targets[host].is_gone && !remote->stop_signal;
}

const char **remote_exec_problems(const struct remote_exec *remote)
{
    const char **problems = mem_array(remote->count, sizeof *problems);
    for (size_t i = 0; i < remote->count; i++)
        problems[i] = remote->targets[i].problem;
    return problems;
}

void remote_exec_send_input(struct remote_exec *remote, size_t host, struct bytes bytes)
{
    agent_send(remote->agents, host, &(struct message){.type = MSG_INPUT, .input = bytes});
}

void remote_exec_grant(struct remote_exec *remote, size_t host, uint32_t amount)
{
    grant(remote, host, STREAM_OUT, amount);
}
