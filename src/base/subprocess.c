#include "base/subprocess.h"

#include "base/loop.h"

#include <signal.h>
#include <sys/wait.h>

enum { BUCKETS = 256 };

static struct {
    LIST_HEAD(, subprocess) by_pid[BUCKETS];
    struct reaping_observer observer;
    bool is_reaping;
} children;

static void note_exit(pid_t pid, int wait_status, const struct rusage *usage)
{
    if (children.observer.reaping)
        children.observer.reaping(children.observer.context, pid, wait_status);
    struct subprocess *child = LIST_FIRST(&children.by_pid[pid % BUCKETS]);
    while (child && child->pid != pid)
        child = LIST_NEXT(child, neighbours);
    if (!child)
        return;
    subprocess_forget(child);
    child->has_ended = true;
    child->wait_status = wait_status;
    child->peak_memory = (uint64_t)usage->ru_maxrss * 1024;
    if (child->ended)
        child->ended(child->context);
}

/* Several ends may share one SIGCHLD. */
static void on_sigchld(void *context, int number, struct signal_origin origin)
{
    (void)context;
    (void)number;
    (void)origin;
    int status = 0;
    struct rusage usage;
    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG, &usage)) > 0;)
        note_exit(pid, status, &usage);
    if (children.observer.reaped)
        children.observer.reaped(children.observer.context);
}

static void begin_reaping(void)
{
    if (!children.is_reaping)
        loop_watch_signals((const int[]){SIGCHLD, 0}, on_sigchld, NULL);
    children.is_reaping = true;
}

static void follow(struct subprocess *child, pid_t pid, void (*ended)(void *context), void *context)
{
    *child = (struct subprocess){.pid = pid, .ended = ended, .context = context};
    LIST_INSERT_HEAD(&children.by_pid[pid % BUCKETS], child, neighbours);
}

int subprocess_start(struct subprocess *child, const struct spawn *spawn,
                     void (*ended)(void *context), void *context)
{
    begin_reaping();
    pid_t pid = process_spawn(spawn);
    if (pid > 0 && child)
        follow(child, pid, ended, context);
    return pid < 0 ? -1 : 0;
}

bool subprocess_adopt(struct subprocess *child, pid_t pid, void (*ended)(void *context),
                      void *context)
{
    siginfo_t info;
    bool is_child = waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
    if (is_child)
        follow(child, pid, ended, context);
    return is_child;
}

void subprocess_forget(struct subprocess *child)
{
    if (child->pid)
        LIST_REMOVE(child, neighbours);
    child->pid = 0;
}

void subprocess_kill(struct subprocess *child)
{
    if (child->pid)
        kill(-child->pid, SIGKILL);
    subprocess_forget(child);
}

static bool is_gone(void *context)
{
    return !((struct subprocess *)context)->pid;
}

void subprocess_wait(struct subprocess *child, millis longest)
{
    loop_run(is_gone, child, longest);
    subprocess_kill(child);
}

void subprocess_observe(struct reaping_observer observer)
{
    begin_reaping();
    children.observer = observer;
}

bool subprocess_any_exists(void)
{
    siginfo_t info;
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}
