/* The ssh engine: one connection per host, a bounded number of them in the making at once.
 * Behind a jump host, one login goes ahead of the others.
 * A connection is tried again only before its login has run anything of ours. */
#include "base/env.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/random.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/engine.h"
#include "engine/link_process.h"
#include "engine/ssh/askpass.h"
#include "engine/ssh/command.h"
#include "engine/ssh/diagnosis.h"
#include "engine/ssh/handshake.h"
#include "engine/ssh/jump.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

enum { WIDEST_FAN_OUT = 32, NARROWEST_FAN_OUT = 2, MOST_TRIES = 10, MOST_LOOKUPS = 2 };
/* By default sshd forgives three failed logins, and a first login may be tried twice. */
enum { HARMLESS_LOGINS = 2 };
/* A first login that takes longer has probably passed the jump host, and its own host is down. */
#define FIRST_LOGIN_PATIENCE (3 * SECOND)
/* A kept connection answers in milliseconds, or is dead and never will. */
#define REUSE_DEADLINE (3 * SECOND)
#define FIRST_PAUSE ((millis)50)
#define LONGEST_PAUSE SECOND

struct login {
    enum { QUEUED, CONNECTING, BACKING_OFF, LINKED, FINISHED } stage;
    struct ssh *ssh;
    size_t agent;
    const struct host *host;
    struct link_process process;
    struct handshake handshake;
    struct event *timer;
    unsigned tries;
    bool is_here;
    bool keeps_connection;
    char *failure;
};

struct ssh {
    struct engine_request request;
    char *program;
    struct strv env;
    struct bootstrap bootstrap;
    struct ssh_sockets sockets;
    struct login *logins;
    size_t first_queued; /* no earlier login is queued */
    size_t connecting;
    size_t fan_out;
    struct event *queue_timer;
    struct capture_batch *jump_query; /* no login begins until ssh has answered it */
    struct numbers asked;             /* the agents that the query is about */
    char *jump_failure;
    bool has_sought_jump;
    char *jump;                /* of the first login, or NULL */
    struct login *first_login; /* through that jump host */
    bool others_wait;          /* for that login */
    struct event *patience_timer;
};

static void set_stage(struct login *login, unsigned stage)
{
    struct ssh *ssh = login->ssh;
    ssh->connecting += (size_t)(stage == CONNECTING) - (size_t)(login->stage == CONNECTING);
    login->stage = stage;
    event_del(login->timer);
    if (login == ssh->first_login && stage == CONNECTING)
        timer_start(ssh->patience_timer, FIRST_LOGIN_PATIENCE);
    if (login == ssh->first_login && stage >= LINKED)
        ssh->others_wait = false;
    if (stage == QUEUED)
        ssh->first_queued = min_size(ssh->first_queued, login->agent);
    timer_start(ssh->queue_timer, 0);
}

static void finish(struct login *login, char *failure)
{
    const struct engine_events *events = &login->ssh->request.events;
    login->failure = failure;
    handshake_reset(&login->handshake);
    set_stage(login, FINISHED);
    events->finished(events->context, login->agent);
}

static void on_linked(void *context, int fd)
{
    struct login *login = context;
    const struct engine_events *events = &login->ssh->request.events;
    set_stage(login, LINKED);
    if (ssh_saw_changed_key(link_process_stderr_tail(&login->process))) {
        char *text = str_format("the host key of %s has changed, and your ssh settings accept that",
                                login->host->label);
        events->warned(events->context, text);
        free(text);
    }
    login->process.stderr_tail.length = 0; /* what start-up files said explains no later failure */
    events->linked(events->context, login->agent, (struct agent_link){fd, NULL, !login->is_here});
}

static void on_ended(void *context);

static int start_process(struct login *login)
{
    struct ssh *ssh = login->ssh;
    struct link_command command = {.env = ssh->request.env, .ended = on_ended, .context = login};
    if (login->is_here)
        return link_process_start(&login->process, command);
    struct strv argv = {0};
    ssh_add_command(&argv, ssh->request.ssh, login->host,
                    login->keeps_connection ? &ssh->sockets : NULL);
    if (login == ssh->first_login)
        ssh_raise_log_level(&argv);
    strv_add(&argv, ssh->bootstrap.remote_command);
    int fd = link_process_start(
        &login->process, (struct link_command){ssh->program, &argv, &ssh->env, on_ended, login});
    strv_free(&argv);
    return fd;
}

static void begin(struct login *login)
{
    struct ssh *ssh = login->ssh;
    set_stage(login, CONNECTING);
    int fd = start_process(login);
    if (fd < 0) {
        finish(login, str_format("cannot start a process for it: %s; each host takes one process "
                                 "and two files here, so check ulimit -u and -n",
                                 strerror(errno)));
    } else if (login->is_here) {
        on_linked(login, fd);
    } else {
        login->handshake = (struct handshake){
            .bootstrap = &ssh->bootstrap, .succeeded = on_linked, .context = login};
        handshake_begin(&login->handshake, fd);
        if (login->tries++ == 0 && ssh_sockets_hold(&ssh->sockets, ssh->request.ssh, login->host))
            timer_start(login->timer, REUSE_DEADLINE);
    }
}

static void on_queue_moved(EVENT_ARGS)
{
    struct ssh *ssh = context;
    if (ssh->jump_query)
        return;
    if (ssh->others_wait && ssh->first_login->stage == QUEUED)
        begin(ssh->first_login);
    for (; !ssh->others_wait && ssh->first_queued < ssh->request.hosts->count &&
           ssh->connecting < ssh->fan_out;
         ssh->first_queued++)
        if (ssh->logins[ssh->first_queued].stage == QUEUED)
            begin(&ssh->logins[ssh->first_queued]);
}

static void on_first_login_slow(EVENT_ARGS)
{
    struct ssh *ssh = context;
    ssh->others_wait = false;
    timer_start(ssh->queue_timer, 0);
}

static void ask_about_jumps(struct ssh *ssh, void (*done)(void *context, struct captured *results))
{
    const struct host **hosts = mem_array(ssh->asked.count, sizeof(struct host *));
    for (size_t i = 0; i < ssh->asked.count; i++)
        hosts[i] = ssh->logins[ssh->asked.items[i]].host;
    jump_ask(&ssh->jump_query, ssh->request.ssh, &ssh->env, hosts, ssh->asked.count, done, ssh);
    free(hosts);
}

static void on_jump_sought(void *context, struct captured *results)
{
    struct ssh *ssh = context;
    for (size_t i = 0; i < ssh->asked.count && !ssh->jump; i++) {
        struct login *login = &ssh->logins[ssh->asked.items[i]];
        char *jump = jump_read_answer(&results[i]);
        if (*jump && login->stage < LINKED) {
            ssh->jump = str_copy(jump);
            ssh->first_login = login;
            ssh->others_wait = true;
            login->keeps_connection = login->keeps_connection && login->tries == 0;
        }
        free(jump);
    }
    numbers_free(&ssh->asked);
    timer_start(ssh->queue_timer, 0);
}

/* Asking about every host would slow the start. The first of a list may be the jump host itself. */
static void seek_jump(struct ssh *ssh, const struct login *first, const struct login *last)
{
    numbers_add(&ssh->asked, (uint32_t)first->agent);
    if (last != first)
        numbers_add(&ssh->asked, (uint32_t)last->agent);
    ssh->has_sought_jump = true;
    ask_about_jumps(ssh, on_jump_sought);
}

static bool is_waiting(const struct login *login)
{
    return !login->is_here && (login->stage == QUEUED || login->stage == BACKING_OFF);
}

/* The hosts behind the same jump host would fail alike, and are not tried. */
static void fail_those_behind_jump(void *context, struct captured *results)
{
    struct ssh *ssh = context;
    for (size_t i = 0; i < ssh->asked.count; i++) {
        struct login *login = &ssh->logins[ssh->asked.items[i]];
        char *jump = jump_read_answer(&results[i]);
        if (is_waiting(login) && text_equal(jump, ssh->jump))
            finish(login, str_copy(ssh->jump_failure));
        free(jump);
    }
    timer_start(ssh->queue_timer, 0);
}

static void give_up_jump(struct ssh *ssh, const char *failure)
{
    ssh->jump_failure = str_copy(failure);
    for (uint32_t i = 0; i < ssh->request.hosts->count; i++)
        if (is_waiting(&ssh->logins[i]))
            numbers_add(&ssh->asked, i);
    ask_about_jumps(ssh, fail_those_behind_jump);
}

static void hang_up(struct login *login)
{
    /* ssh's process group holds the ProxyCommand. A kept connection needs that, and may serve
     * another run. */
    const struct ssh *ssh = login->ssh;
    pid_t pid = login->process.child.pid;
    if (pid && !login->is_here) {
        bool shared = login->keeps_connection &&
                      (login->stage == LINKED ||
                       ssh_sockets_hold(&ssh->sockets, ssh->request.ssh, login->host));
        kill(shared ? pid : -pid, SIGKILL);
    }
    link_process_reset(&login->process);
    handshake_reset(&login->handshake);
}

static void on_login_timer(EVENT_ARGS)
{
    struct login *login = context;
    if (login->stage == CONNECTING && login->handshake.greeted)
        return;
    hang_up(login);
    if (login->stage == CONNECTING)
        ssh_sockets_forget(&login->ssh->sockets, login->ssh->request.ssh, login->host);
    set_stage(login, QUEUED);
}

static void back_off(struct login *login)
{
    login->ssh->fan_out = max_size(login->ssh->fan_out / 2, NARROWEST_FAN_OUT);
    millis pause = min_millis(FIRST_PAUSE << (login->tries - 1), LONGEST_PAUSE);
    set_stage(login, BACKING_OFF);
    timer_start(login->timer, (pause / 2) + random_below((uint32_t)pause));
}

static bool try_again(struct login *login, enum ssh_fault fault)
{
    if (fault == SSH_FAULT_FINAL ||
        login->tries >= (fault == SSH_FAULT_LOOKUP ? MOST_LOOKUPS : MOST_TRIES))
        return false;
    if (fault == SSH_FAULT_LOGIN && !(login->keeps_connection && ssh_user_may_share_connections()))
        return false;
    if (fault == SSH_FAULT_THROTTLED && !login->ssh->has_sought_jump)
        seek_jump(login->ssh, login, login);
    /* While it keeps connections, ssh hides what a jump host says, so every fault looks alike. */
    if (fault == SSH_FAULT_LOGIN || login->tries > 1 || login == login->ssh->first_login)
        login->keeps_connection = false;
    back_off(login);
    return true;
}

static char *explain_unknown_failure(struct login *login)
{
    struct strv lines = {0};
    bool by_ssh = WIFSIGNALED(login->process.child.wait_status) ||
                  WEXITSTATUS(login->process.child.wait_status) == STATUS_SSH_FAILED;
    strv_add(&lines, by_ssh ? "ssh failed; check that 'ssh HOST true' works"
                            : "the login ended before rankrun's agent ran; check the account's "
                              "shell and its start-up files, and that 'ssh HOST true' works");
    text_last_lines(&login->handshake.noise, 3, &lines);
    strv_add_owned(&lines, link_process_explain(&login->process, "ssh"));
    char *text = strv_join(&lines, "\n");
    strv_free(&lines);
    return text;
}

static void finish_diagnosed(struct login *login, const struct ssh_diagnosis *known)
{
    const char *stderr_tail = link_process_stderr_tail(&login->process);
    char *failure = ssh_describe(known, stderr_tail);
    if (login == login->ssh->first_login && ssh_failed_at_jump(known, stderr_tail))
        give_up_jump(login->ssh, failure);
    finish(login, failure);
}

static void on_ended_unlinked(struct login *login)
{
    const struct ssh_diagnosis *known =
        login->handshake.greeted ? NULL
                                 : ssh_diagnose(link_process_stderr_tail(&login->process),
                                                login->process.child.wait_status);
    if (login->handshake.failure)
        finish(login, str_copy(login->handshake.failure));
    else if (!known)
        finish(login, explain_unknown_failure(login));
    else if (!try_again(login, known->fault))
        finish_diagnosed(login, known);
}

static void on_ended(void *context)
{
    struct login *login = context;
    handshake_catch_up(&login->handshake);
    if (login->stage == LINKED)
        finish(login, NULL);
    else
        on_ended_unlinked(login);
}

static char *ssh_explain(void *state, size_t agent)
{
    struct login *login = &((struct ssh *)state)->logins[agent];
    if (login->failure)
        return str_copy(login->failure);
    if (login->stage == QUEUED && login->tries == 0)
        return str_copy("it was still waiting for its turn to be contacted");
    if (login->stage == CONNECTING && login->handshake.greeted)
        return str_copy(
            "rankrun's agent was still being installed; its home directory may be slow");
    if (login->stage < LINKED)
        return str_copy("ssh had not got a shell; the host is unreachable or overloaded, or a "
                        "start-up file there waits for input");
    return link_process_explain(&login->process, login->is_here ? "rankrun's agent" : "ssh");
}

static void ssh_cancel(void *state, size_t agent)
{
    struct login *login = &((struct ssh *)state)->logins[agent];
    if (login->stage > LINKED)
        return;
    hang_up(login);
    finish(login, NULL);
}

static void ssh_add_first_command(const struct engine_request *request, struct strv *words)
{
    const struct job *job = request->job;
    const struct hosts *hosts = request->hosts;
    size_t first = 0;
    while (first + 1 < hosts->count && engine_host_is_here(job, &hosts->items[first]))
        first++;
    struct ssh_sockets sockets = {ssh_sockets_directory(request->ssh)};
    struct bootstrap bootstrap = {0};
    ssh_add_command(words, request->ssh, &hosts->items[first], &sockets);
    if (bootstrap_prepare(&bootstrap, job->agent_path, &(struct error){0}) == 0)
        strv_add(words, bootstrap.remote_command);
    bootstrap_free(&bootstrap);
    ssh_sockets_free(&sockets);
}

static void ssh_destroy(void *state)
{
    struct ssh *ssh = state;
    for (size_t i = 0; ssh->logins && i < ssh->request.hosts->count; i++) {
        hang_up(&ssh->logins[i]);
        event_release(&ssh->logins[i].timer);
        free(ssh->logins[i].failure);
    }
    event_release(&ssh->queue_timer);
    event_release(&ssh->patience_timer);
    capture_cancel(&ssh->jump_query);
    numbers_free(&ssh->asked);
    free(ssh->jump_failure);
    free(ssh->jump);
    ssh_sockets_free(&ssh->sockets);
    bootstrap_free(&ssh->bootstrap);
    strv_free(&ssh->env);
    free(ssh->logins);
    free(ssh->program);
    free(ssh);
}

static void queue_logins(struct ssh *ssh)
{
    const struct engine_request *request = &ssh->request;
    ssh->logins = mem_array(request->hosts->count, sizeof *ssh->logins);
    for (size_t i = 0; i < request->hosts->count; i++) {
        const struct host *host = &request->hosts->items[i];
        ssh->logins[i] = (struct login){
            .ssh = ssh,
            .agent = i,
            .host = host,
            .timer = loop_timer(on_login_timer, &ssh->logins[i]),
            .is_here = !request->ssh->logs_in_here && engine_host_is_here(request->job, host),
            .keeps_connection = ssh->sockets.directory != NULL,
        };
    }
    ssh->fan_out = WIDEST_FAN_OUT;
    ssh->queue_timer = loop_timer(on_queue_moved, ssh);
    ssh->patience_timer = loop_timer(on_first_login_slow, ssh);
    timer_start(ssh->queue_timer, 0);
}

static void choose_first_login(struct ssh *ssh)
{
    struct login *first = NULL;
    struct login *last = NULL;
    size_t count = 0;
    for (struct login *login = ssh->logins; login < ssh->logins + ssh->request.hosts->count;
         login++) {
        if (!login->is_here && !ssh_sockets_hold(&ssh->sockets, ssh->request.ssh, login->host)) {
            first = first ? first : login;
            last = login;
            count++;
        }
    }
    if (count > HARMLESS_LOGINS)
        seek_jump(ssh, first, last);
}

static void *ssh_start(const struct engine_request *request, struct error *err)
{
    struct ssh *ssh = mem_array(1, sizeof *ssh);
    ssh->request = *request;
    ssh->program = env_find_program(request->env, "ssh");
    if (!ssh->program)
        error_set(
            err,
            "ssh is not on PATH, and other hosts are reached with it; install OpenSSH's client");
    if (!ssh->program || bootstrap_prepare(&ssh->bootstrap, request->job->agent_path, err) < 0) {
        ssh_destroy(ssh);
        return NULL;
    }
    strv_add_all(&ssh->env, request->env);
    askpass_install(&ssh->env, -1);
    char *warning = ssh_sockets_open(&ssh->sockets, request->ssh);
    if (warning)
        request->events.warned(request->events.context, warning);
    free(warning);
    queue_logins(ssh);
    choose_first_login(ssh);
    return ssh;
}

const struct engine engine_ssh = {
    .name = "ssh",
    .program = "ssh",
    .logs_in = true,
    .start = ssh_start,
    .explain = ssh_explain,
    .cancel = ssh_cancel,
    .add_command = ssh_add_first_command,
    .destroy = ssh_destroy,
};
