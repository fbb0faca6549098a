#include "base/loop.h"

#include "base/mem.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

struct loop {
    struct event_base *base;
    struct event *signals;
    struct loop_handlers handlers;
};

static void reap_children(const struct loop_handlers *handlers)
{
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        handlers->child_ended(handlers->context, pid, status);
    if (handlers->children_reaped)
        handlers->children_reaped(handlers->context);
}

static void on_signal(EVENT_ARGS)
{
    const struct loop *loop = context;
    struct signalfd_siginfo info;
    if (read(event_fd, &info, sizeof info) != sizeof info)
        return;
    if (info.ssi_signo == SIGCHLD)
        reap_children(&loop->handlers);
    else
        loop->handlers.signalled(loop->handlers.context, (int)info.ssi_signo,
                                 (struct signal_origin){(pid_t)info.ssi_pid, info.ssi_int});
}

static struct event_base *create_base(void)
{
    /* EVENT_* variables in the user's environment are meant for the user's program. */
    struct event_config *config = event_config_new();
    event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV | EVENT_BASE_FLAG_NOLOCK |
                                      EVENT_BASE_FLAG_NO_CACHE_TIME);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

struct loop *loop_create(const int *signals, struct loop_handlers handlers, struct error *err)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    for (; *signals; signals++)
        sigaddset(&wanted, *signals);
    sigprocmask(SIG_BLOCK, &wanted, NULL);

    struct loop *loop = mem_array(1, sizeof *loop);
    loop->handlers = handlers;
    loop->base = create_base();
    int fd = loop->base ? signalfd(-1, &wanted, SFD_NONBLOCK | SFD_CLOEXEC) : -1;
    if (fd < 0) {
        error_set(err, "cannot make an event loop: %s; check ulimit -n", strerror(errno));
        loop_destroy(loop);
        return NULL;
    }
    loop->signals = loop_watcher(loop, fd, EV_READ, on_signal, loop);
    event_add(loop->signals, NULL);
    return loop;
}

void loop_destroy(struct loop *loop)
{
    if (!loop)
        return;
    watcher_close(&loop->signals);
    if (loop->base)
        event_base_free(loop->base);
    free(loop);
}

void loop_turn(struct loop *loop)
{
    event_base_loop(loop->base, EVLOOP_ONCE);
}

bool loop_has_children(void)
{
    siginfo_t info;
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

struct event *loop_watcher(struct loop *loop, int fd, short what, event_callback_fn ready,
                           void *context)
{
    return event_new(loop->base, fd, (short)(what | EV_PERSIST), ready, context);
}

struct event *loop_timer(struct loop *loop, event_callback_fn fired, void *context)
{
    return event_new(loop->base, -1, 0, fired, context);
}

void timer_start(struct event *timer, millis delay)
{
    if (delay < 0)
        delay = 0;
    event_add(timer, &(struct timeval){delay / SECOND, delay % SECOND * 1000});
}

bool timer_is_running(const struct event *timer)
{
    return event_pending(timer, EV_TIMEOUT, NULL) != 0;
}

void event_release(struct event **event)
{
    if (*event)
        event_free(*event);
    *event = NULL;
}

void watcher_close(struct event **watcher)
{
    if (!*watcher)
        return;
    int fd = event_get_fd(*watcher);
    event_release(watcher);
    close(fd);
}
