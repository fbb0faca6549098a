#include "engine/launcher_guard.h"

#include "agent/ranks/proc_tree.h"
#include "base/file.h"
#include "base/process.h"
#include "base/status.h"
#include "base/subprocess.h"
#include "job/bounds.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CONTROL_FD = 3, KEPT_OUTPUT = 256 << 10 };
enum { WORD_LINGER, WORD_PLACE, WORD_COMMAND };
#define TIME_TO_TIDY SECOND

/* Guards that have been told to end, and whose owners have gone. */
static size_t abandoned_count;

/* The status comes just before the guard exits, but only its exit shows that nothing is left.
 * Returns whether the guard has exited. */
static bool read_report(int fd, int *wait_status)
{
    return read(fd, wait_status, sizeof *wait_status) != sizeof *wait_status;
}

static void on_report(EVENT_ARGS)
{
    struct guarded_process *guarded = context;
    if (!read_report(event_fd, &guarded->wait_status))
        return;
    watcher_close(&guarded->watcher);
    guarded->ended(guarded->context);
}

static void on_abandoned_report(EVENT_ARGS)
{
    if (!read_report(event_fd, &(int){0}))
        return;
    watcher_close(&(struct event *){context});
    abandoned_count--;
}

static int spawn_launcher_guard(struct guarded_process *guarded,
                                const struct guarded_command *command, int control_fd)
{
    struct strv argv = {0};
    strv_add_each(&argv, "rankrun", "agent", "--guard");
    strv_printf(&argv, "%lld", (long long)(command->grace + CLEARING_TIME));
    strv_add(&argv, getenv("SLURM_JOB_ID") ? "apart" : "child");
    strv_add_all(&argv, command->argv);
    bool talks = command->stream_fd >= 0;
    struct spawn spawn = {
        .path = "/proc/self/exe",
        .argv = argv.items,
        .envp = command->env->items,
        .fds = {talks ? command->stream_fd : SPAWN_NOTHING,
                talks ? command->stream_fd : guarded->output_fd, guarded->output_fd, control_fd},
        .fd_count = CONTROL_FD + 1,
    };
    int result = subprocess_start(NULL, &spawn, NULL, NULL);
    strv_free(&argv);
    return result;
}

int guarded_process_start(struct guarded_process *guarded, struct guarded_command command,
                          struct error *err)
{
    int control[2] = {-1, -1};
    guarded->has_started = true;
    guarded->wait_status = SIGKILL; /* unless the guard reports another */
    guarded->output_fd = fd_create_memory_file("output");
    bool started = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control) == 0 &&
                   spawn_launcher_guard(guarded, &command, control[1]) == 0;
    fd_close(&control[1]);
    if (!started) {
        fd_close(&control[0]);
        return fail(err, "cannot start %s: %s", command.argv->items[0], strerror(errno));
    }
    guarded->watcher = loop_watcher(control[0], EV_READ, on_report, guarded);
    event_add(guarded->watcher, NULL);
    return 0;
}

void guarded_process_stop(struct guarded_process *guarded)
{
    if (guarded->watcher)
        fd_write_all(event_get_fd(guarded->watcher), "", 1);
}

void guarded_process_read_output(const struct guarded_process *guarded, struct buffer *out)
{
    if (guarded->has_started)
        fd_read_end(guarded->output_fd, KEPT_OUTPUT, out);
}

void guarded_process_free(struct guarded_process *guarded)
{
    guarded_process_stop(guarded);
    if (guarded->watcher) {
        event_add(loop_watcher(event_get_fd(guarded->watcher), EV_READ, on_abandoned_report,
                               event_self_cbarg()),
                  NULL);
        abandoned_count++;
    }
    event_release(&guarded->watcher);
    if (guarded->has_started)
        fd_close(&guarded->output_fd);
}

bool guarded_processes_have_ended(void)
{
    return abandoned_count == 0;
}

/* In the guard's own process. */
struct guard {
    struct subprocess launcher;
    struct event *control;
    struct event *timer;
    millis linger;
    bool is_time_up;
};

/* A byte from the controller asks for the launcher's end. The end of the file means that the
 * controller has been killed. */
static void on_control(EVENT_ARGS)
{
    struct guard *guard = context;
    event_del(guard->control);
    timer_start(guard->timer, read(event_fd, &(char){0}, 1) == 1 ? 0 : guard->linger);
}

static void on_time_up(EVENT_ARGS)
{
    ((struct guard *)context)->is_time_up = true;
}

static bool is_over(void *context)
{
    const struct guard *guard = context;
    return guard->launcher.has_ended || guard->is_time_up;
}

/* Returns the launcher's wait status. */
static int run_launcher(char **argv, millis linger)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    static struct guard guard;
    guard = (struct guard){.control = loop_watcher(CONTROL_FD, EV_READ, on_control, &guard),
                           .timer = loop_timer(on_time_up, &guard),
                           .linger = linger};
    event_add(guard.control, NULL);
    struct spawn spawn = {.path = argv[0], .argv = argv, .envp = environ, .death_signal = SIGTERM};
    if (subprocess_start(&guard.launcher, &spawn, NULL, NULL) < 0) {
        dprintf(STDERR_FILENO, "cannot execute %s: %s\n", argv[0], strerror(errno));
        return W_EXITCODE(STATUS_CANNOT_EXECUTE, 0);
    }
    loop_run(is_over, &guard, NEVER);
    if (guard.launcher.pid)
        kill(guard.launcher.pid, SIGTERM);
    subprocess_wait(&guard.launcher, TIME_TO_TIDY);
    return guard.launcher.has_ended ? guard.launcher.wait_status : SIGKILL;
}

int launcher_guard_run(char **words)
{
    for (int i = 0; i <= WORD_COMMAND; i++)
        if (!words[i] || fcntl(CONTROL_FD, F_GETFD) < 0)
            return STATUS_OWN_FAILURE;
    if (strcmp(words[WORD_PLACE], "apart") == 0 && fork() > 0)
        _exit(0);
    prctl(PR_SET_NAME, "rankrun-guard");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int status = run_launcher(words + WORD_COMMAND, strtoll(words[WORD_LINGER], NULL, 10));
    proc_tree_clear();
    fd_write_all(CONTROL_FD, (const char *)&status, sizeof status);
    _exit(0);
}
