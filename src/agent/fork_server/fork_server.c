#include "agent/fork_server/fork_server.h"

#include "agent/fork_server/interpreter.h"
#include "agent/python/hook_archive.h"
#include "agent/ranks/proc_tree.h"
#include "base/env.h"
#include "base/file.h"
#include "base/signals.h"
#include "base/socket.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_REPORT = 1 << 20, KEPT_OUTPUT = 64 << 10 };

struct forking {
    struct fork_server *server;
    struct spawn_request *request;
    struct event *rank_socket;
    LIST_ENTRY(forking) others;
};

static const unsigned char starter[] = {
#include "preload_starter.inc"
    0};

static void give_up(struct fork_server *server, enum fork_server_state state, char *problem)
{
    server->state = state;
    str_replace(&server->problem, problem);
    fork_server_dismiss(server);
}

static void take_readiness(struct fork_server *server, const struct strv *words)
{
    server->state = FORK_SERVER_READY;
    server->imports.argument_count =
        min_size(strtoul(words->items[1], NULL, 10), server->argv.count);
    server->problem = *words->items[2] ? str_copy(words->items[2]) : NULL;
    for (size_t i = 3; i < words->count; i++)
        strv_printf(&server->imports.names_read, "%s=", words->items[i]);
    proc_tree_spare_session(server->session, true);
}

static void take_report(struct fork_server *server)
{
    struct strv words = {0};
    strv_add_packed(&words, buffer_text(&server->report), server->report.length);
    /* With fewer words, Python is dying, and its exit will say more. */
    if (words.count >= 3 && text_equal(words.items[0], "ready")) {
        take_readiness(server, &words);
    } else if (words.count >= 2 && text_equal(words.items[0], "retry")) {
        strv_add_array(&server->limits, words.items + 1);
        give_up(server, FORK_SERVER_TOO_FAR, NULL);
    } else if (words.count >= 2) {
        give_up(server,
                text_equal(words.items[0], "failed") ? FORK_SERVER_FAILED : FORK_SERVER_UNFIT,
                str_copy(words.items[1]));
    }
    strv_free(&words);
}

static void read_report(struct fork_server *server)
{
    if (fd_read_all(event_get_fd(server->socket), LONGEST_REPORT, &server->report) < 0 &&
        errno == EAGAIN)
        return;
    event_del(server->socket);
    take_report(server);
}

static void on_report(EVENT_ARGS)
{
    struct fork_server *server = context;
    read_report(server);
    server->changed(server->context);
}

static void configure(const struct fork_server *server, const struct host_config *config,
                      const struct strv *limits)
{
    struct strv words = {0};
    struct buffer names = {0};
    for (const char *const *name = start_key_identity_names; *name; name++)
        buffer_printf(&names, "%s ", *name);
    strv_printf(&words, "%d", getpid());
    strv_printf(&words, "%d", SYS_set_mempolicy);
    strv_printf(&words, "%d", SYS_memfd_create);
    strv_add_owned(&words, buffer_take(&names));
    strv_add_owned(&words, strv_join(&config->preload, " "));
    strv_add_all(&words, limits);
    fd_write_packed(event_get_fd(server->socket), words.items);
    strv_free(&words);
}

static void on_python_ended(void *context);

/* Python sets up its streams by what they are, so they start as a rank's: pipes. */
static int spawn_python(struct fork_server *server, const struct spawn_request *request,
                        int socket_fd)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    server->early_output_fd = ends[0];
    fd_set_nonblocking(ends[0]);

    const struct exec_env *exec_env = request->exec_env;
    int hook_fd = hook_archive_create(
        exec_env->config,
        exec_env->config->has_python_hook ? hook_server_listen(request->hook_server) : NULL,
        env_get(&exec_env->env, "PYTHONPATH"));

    struct strv argv = {0};
    struct spawn spawn = {
        .fds = {socket_fd, ends[1], ends[1], hook_fd, request->fds[1], request->fds[2]},
        .fd_count = 6};
    spawn.path = interpreter_insert(request->exec_env, &server->argv, (const char *)starter, &argv);
    spawn.argv = argv.items;
    int result = spawn_request_start_as(request, &spawn, &server->python, on_python_ended, server);
    fd_close(&ends[1]);
    fd_close(&hook_fd);
    strv_free(&argv);
    return result;
}

struct fork_server *fork_server_start(const struct spawn_request *request, const struct strv *env,
                                      const struct strv *limits, void (*changed)(void *context),
                                      void *context)
{
    struct fork_server *server = mem_array(1, sizeof *server);
    *server = (struct fork_server){.early_output_fd = -1, .changed = changed, .context = context};
    strv_add_all(&server->argv, &request->start.argv);
    strv_add_all(&server->env, env);
    for (size_t i = 0; i < request->start.cpus.count; i++)
        numbers_add(&server->cpus, request->start.cpus.items[i]);
    int ends[2] = {-1, -1};
    int result = -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
        server->socket = loop_watcher(ends[0], EV_READ, on_report, server);
        event_add(server->socket, NULL);
        fd_set_nonblocking(ends[0]);
        configure(server, request->exec_env->config, limits);
        result = spawn_python(server, request, ends[1]);
    }
    if (result < 0)
        give_up(server, FORK_SERVER_UNFIT, str_format("cannot start Python: %s", strerror(errno)));
    server->session = server->python.pid;
    fd_close(&ends[1]);
    return server;
}

struct start_key fork_server_start_key(const struct fork_server *server)
{
    return (struct start_key){&server->argv, &server->env, &server->cpus};
}

static void send_request(const struct fork_server *server, const struct start *start, int fd)
{
    struct strv words = {0};
    struct buffer cpus = {0};
    /* A rank with the server's own CPUs is sent none, and so keeps any binding by an import. */
    bool stays = start_key_has_same_cpus(fork_server_start_key(server),
                                         (struct start_key){.cpus = &start->cpus});
    for (size_t i = 0; !stays && i < start->cpus.count; i++)
        buffer_printf(&cpus, "%u ", start->cpus.items[i]);
    strv_add_owned(&words, buffer_take(&cpus));
    strv_add_owned(&words, start->memory_node == NO_NUMA ? str_copy("")
                                                         : str_format("%u", start->memory_node));
    size_t same = 0;
    while (same < start->argv.count &&
           text_equal(start->argv.items[same], server->argv.items[same]))
        same++;
    strv_printf(&words, "%zu", start->argv.count - same);
    strv_add_array(&words, start->argv.items + same);
    for (size_t i = 0; i < start->env.count; i++)
        if (start_key_is_identity(start->env.items[i]) &&
            !strv_contains(&server->env, start->env.items[i]))
            strv_add(&words, start->env.items[i]);
    fd_write_packed(fd, words.items);
    strv_free(&words);
}

static bool adopt_child(int fd, struct spawn_request *request)
{
    char text[16] = "";
    uint32_t pid = 0;
    return read(fd, text, sizeof text - 1) > 0 && text_to_number(text, 1, INT32_MAX, &pid) &&
           subprocess_adopt(&request->child, (pid_t)pid, request->child_ended, request);
}

static void forget(struct forking *forking)
{
    LIST_REMOVE(forking, others);
    watcher_close(&forking->rank_socket);
    free(forking);
}

static void on_forked(EVENT_ARGS)
{
    struct forking *forking = context;
    struct fork_server *server = forking->server;
    struct spawn_request *request = forking->request;
    bool is_forked = adopt_child(event_fd, request);
    if (is_forked)
        send_request(server, &request->start, event_fd);
    forget(forking);
    if (is_forked)
        request->settle(request, (struct spawn_result){0});
    else
        give_up(server, FORK_SERVER_GONE, NULL);
    server->changed(server->context);
}

void fork_server_fork(struct fork_server *server, struct spawn_request *request)
{
    int ends[2] = {-1, -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 &&
        socket_send_fds(event_get_fd(server->socket),
                        (int[]){request->fds[0], request->fds[1], request->fds[2], ends[1]},
                        4) == 0) {
        struct forking *forking = mem_array(1, sizeof *forking);
        *forking =
            (struct forking){.server = server,
                             .request = request,
                             .rank_socket = loop_watcher(ends[0], EV_READ, on_forked, forking)};
        LIST_INSERT_HEAD(&server->forkings, forking, others);
        event_add(forking->rank_socket, NULL);
    } else {
        fd_close(&ends[0]);
        give_up(server, FORK_SERVER_GONE, NULL);
    }
    fd_close(&ends[1]);
}

bool fork_server_is_forking(const struct fork_server *server, const struct spawn_request *request)
{
    const struct forking *forking = LIST_FIRST(&server->forkings);
    while (forking && forking->request != request)
        forking = LIST_NEXT(forking, others);
    return forking != NULL;
}

void fork_server_cancel(struct fork_server *server)
{
    for (struct forking *forking = LIST_FIRST(&server->forkings), *next; forking; forking = next) {
        next = LIST_NEXT(forking, others);
        forget(forking);
    }
}

static char *explain_end(const struct fork_server *server)
{
    struct buffer output = {0};
    fd_read_all(server->early_output_fd, KEPT_OUTPUT, &output);

    char *words = text_ending(&output, 1);
    if (WIFSIGNALED(server->python.wait_status) || !*words)
        str_replace(&words, str_format("the Python that was to import %s",
                                       signal_describe_end(server->python.wait_status).text));
    buffer_free(&output);
    return words;
}

static bool was_told_to_stop(int wait_status)
{
    int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    return number == SIGTERM || number == SIGUSR1 || number == SIGUSR2 || number == SIGHUP;
}

static void on_python_ended(void *context)
{
    struct fork_server *server = context;
    if (server->state == FORK_SERVER_IMPORTING && server->socket)
        read_report(server);
    proc_tree_spare_session(server->session, false);
    fork_server_cancel(server);
    if (server->state == FORK_SERVER_READY)
        give_up(server, FORK_SERVER_GONE, NULL);
    else if (server->state == FORK_SERVER_IMPORTING && was_told_to_stop(server->python.wait_status))
        give_up(server, FORK_SERVER_STOPPED, NULL);
    else if (server->state == FORK_SERVER_IMPORTING)
        give_up(server, FORK_SERVER_UNFIT, explain_end(server));
    server->changed(server->context);
}

void fork_server_dismiss(struct fork_server *server)
{
    fork_server_cancel(server);
    watcher_close(&server->socket);
}

void fork_server_destroy(struct fork_server *server)
{
    fork_server_dismiss(server);
    proc_tree_spare_session(server->python.pid, false);
    subprocess_forget(&server->python);
    fd_close(&server->early_output_fd);
    strv_free(&server->argv);
    strv_free(&server->env);
    strv_free(&server->limits);
    numbers_free(&server->cpus);
    strv_free(&server->imports.names_read);
    buffer_free(&server->report);
    free(server->problem);
    free(server);
}
