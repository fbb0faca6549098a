#include "agent/preload/parent.h"

#include "agent/family.h"
#include "agent/preload/interpreter.h"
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

static const unsigned char starter[] = {
#include "preload_starter.inc"
    0};
static const unsigned char hook[] = {
#include "preload_hook.inc"
};

static void give_up(struct parent *parent, enum parent_state state, char *problem)
{
    parent->state = state;
    parent->problem = problem;
    parent_dismiss(parent);
}

static void take_report(struct parent *parent)
{
    const char *kind = buffer_text(&parent->report);
    const char *end = kind + parent->report.length;
    const char *detail = kind + strlen(kind) + 1;
    if (detail >= end) /* it is dying, and its exit will say more */
        return;
    if (!text_equal(kind, "ready")) {
        give_up(parent, text_equal(kind, "failed") ? PARENT_FAILED : PARENT_UNFIT,
                str_copy(detail));
        return;
    }
    parent->state = PARENT_READY;
    parent->imports.argument_count = min_size(strtoul(detail, NULL, 10), parent->argv.count);
    for (const char *name = detail + strlen(detail) + 1; name < end; name += strlen(name) + 1)
        strv_printf(&parent->imports.names_read, "%s=", name);
    family_spare_session(parent->pid, true);
}

static void read_report(struct parent *parent)
{
    if (fd_read_all(event_get_fd(parent->socket), LONGEST_REPORT, &parent->report) < 0 &&
        errno == EAGAIN)
        return;
    event_del(parent->socket);
    take_report(parent);
}

static void on_report(EVENT_ARGS)
{
    struct parent *parent = context;
    read_report(parent);
    parent->changed(parent->context);
}

static void brief(const struct parent *parent, const struct briefing *briefing)
{
    struct strv words = {0};
    strv_printf(&words, "%d", getpid());
    strv_printf(&words, "%d", SYS_set_mempolicy);
    strv_add_all(&words, &briefing->preload);
    fd_write_packed(event_get_fd(parent->socket), words.items);
    strv_free(&words);
}

/* Python sets up its streams by what they are, so they start as a rank's: pipes. */
static pid_t spawn_python(struct parent *parent, const struct order *order, int socket_fd)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    parent->early_output_fd = ends[0];
    fd_set_nonblocking(ends[0]);

    int hook_fd = fd_create_memory_file("hook");

    fd_write_all(hook_fd, (const char *)hook, sizeof hook);

    struct strv argv = {0};
    struct spawn spawn = {
        .fds = {socket_fd, ends[1], ends[1], hook_fd, order->fds[1], order->fds[2]}, .fd_count = 6};
    spawn.path = interpreter_insert(order->context, &parent->argv, (const char *)starter, &argv);
    spawn.argv = argv.items;
    pid_t pid = order_spawn_as(order, &spawn);
    fd_close(&ends[1]);
    fd_close(&hook_fd);

    strv_free(&argv);
    return pid;
}

struct parent *parent_start(struct loop *loop, const struct order *order, const struct strv *env,
                            void (*changed)(void *context), void *context)
{
    struct parent *parent = mem_array(1, sizeof *parent);
    *parent = (struct parent){.loop = loop,
                              .early_output_fd = -1,

                              .changed = changed,
                              .context = context};
    strv_add_all(&parent->argv, &order->start.argv);
    strv_add_all(&parent->env, env);
    for (size_t i = 0; i < order->start.cpus.count; i++)
        numbers_add(&parent->cpus, order->start.cpus.items[i]);
    int ends[2] = {-1, -1};
    pid_t pid = -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
        parent->socket = loop_watcher(loop, ends[0], EV_READ, on_report, parent);
        event_add(parent->socket, NULL);
        fd_set_nonblocking(ends[0]);
        brief(parent, order->context->briefing);
        pid = spawn_python(parent, order, ends[1]);
    }
    if (pid < 0)
        give_up(parent, PARENT_UNFIT, str_format("cannot start Python: %s", strerror(errno)));
    parent->pid = pid < 0 ? 0 : pid;
    fd_close(&ends[1]);
    return parent;
}

struct outset parent_outset(const struct parent *parent)
{
    return (struct outset){&parent->argv, &parent->env, &parent->cpus};
}

static void send_request(const struct parent *parent, const struct start *start, int fd)
{
    struct strv words = {0};
    struct buffer cpus = {0};
    /* On the parent's own CPUs, it keeps what binding an import has done. */
    bool stays =
        likeness_has_same_cpus(parent_outset(parent), (struct outset){.cpus = &start->cpus});
    for (size_t i = 0; !stays && i < start->cpus.count; i++)
        buffer_printf(&cpus, "%u ", start->cpus.items[i]);
    strv_add_owned(&words, buffer_take(&cpus));
    strv_add_owned(&words, start->memory_node == NO_NUMA ? str_copy("")
                                                         : str_format("%u", start->memory_node));
    size_t same = 0;
    while (same < start->argv.count &&
           text_equal(start->argv.items[same], parent->argv.items[same]))
        same++;
    strv_printf(&words, "%zu", start->argv.count - same);
    strv_add_array(&words, start->argv.items + same);
    for (size_t i = 0; i < start->env.count; i++)
        if (likeness_is_identity(start->env.items[i]) &&
            !strv_contains(&parent->env, start->env.items[i]))
            strv_add(&words, start->env.items[i]);
    fd_write_packed(fd, words.items);
    strv_free(&words);
}

static pid_t read_child(int fd)
{
    char text[16] = "";
    uint32_t pid = 0;
    siginfo_t info;
    bool is_ours = read(fd, text, sizeof text - 1) > 0 &&
                   text_to_number(text, 1, INT32_MAX, &pid) &&
                   waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
    return is_ours ? (pid_t)pid : 0;
}

static void on_born(EVENT_ARGS)
{
    struct parent *parent = context;
    struct order *order = parent->unborn;
    pid_t pid = read_child(event_fd);
    if (pid)
        send_request(parent, &order->start, event_fd);
    parent_cancel(parent);
    if (pid)
        order->settle(order, (struct order_result){.pid = pid});
    else
        give_up(parent, PARENT_GONE, NULL);
    parent->changed(parent->context);
}

void parent_fork(struct parent *parent, struct order *order)
{
    int ends[2] = {-1, -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 &&
        socket_send_fds(event_get_fd(parent->socket),
                        (int[]){order->fds[0], order->fds[1], order->fds[2], ends[1]}, 4) == 0) {
        parent->unborn = order;
        parent->cord = loop_watcher(parent->loop, ends[0], EV_READ, on_born, parent);
        event_add(parent->cord, NULL);
    } else {
        fd_close(&ends[0]);
        give_up(parent, PARENT_GONE, NULL);
    }
    fd_close(&ends[1]);
}

void parent_cancel(struct parent *parent)
{
    watcher_close(&parent->cord);
    parent->unborn = NULL;
}

static char *explain_end(const struct parent *parent)
{
    struct buffer output = {0};
    fd_read_all(parent->early_output_fd, KEPT_OUTPUT, &output);

    char *words = text_ending(&output, 1);
    if (WIFSIGNALED(parent->wait_status) || !*words)
        str_replace(&words, str_format("the Python that was to import %s",
                                       signal_describe_end(parent->wait_status).text));
    buffer_free(&output);
    return words;
}

static bool was_told_to_stop(int wait_status)
{
    int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    return number == SIGTERM || number == SIGUSR1 || number == SIGUSR2 || number == SIGHUP;
}

void parent_note_exit(struct parent *parent, int wait_status)
{
    if (parent->state == PARENT_IMPORTING && parent->socket)
        read_report(parent);
    family_spare_session(parent->pid, false);
    parent->pid = 0;
    parent->wait_status = wait_status;
    parent_cancel(parent);
    if (parent->state == PARENT_READY)
        give_up(parent, PARENT_GONE, NULL);
    else if (parent->state == PARENT_IMPORTING && was_told_to_stop(wait_status))
        give_up(parent, PARENT_STOPPED, NULL);
    else if (parent->state == PARENT_IMPORTING)
        give_up(parent, PARENT_UNFIT, explain_end(parent));
}

void parent_dismiss(struct parent *parent)
{
    parent_cancel(parent);
    watcher_close(&parent->socket);
}

void parent_destroy(struct parent *parent)
{
    parent_dismiss(parent);
    family_spare_session(parent->pid, false);
    fd_close(&parent->early_output_fd);

    strv_free(&parent->argv);
    strv_free(&parent->env);
    numbers_free(&parent->cpus);
    strv_free(&parent->imports.names_read);
    buffer_free(&parent->report);
    free(parent->problem);
    free(parent);
}
