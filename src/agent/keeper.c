#include "agent/keeper.h"

#include "agent/ranks/proc_tree.h"
#include "base/duration.h"
#include "base/signals.h"
#include "base/slurm_daemon.h"
#include "base/status.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns whether `agent` was among the ended children. */
static bool reap(pid_t agent, int *agent_status)
{
    bool found = false;
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid == agent) {
            *agent_status = status;
            found = true;
        }
    }
    return found;
}

/* A SIGCONT sent just in case could undo the stop with which a debugger attaches. */
static bool is_stopped(pid_t child)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)child, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
           info.si_pid == child;
}

static void pass_on(pid_t agent, const struct signalfd_siginfo *info)
{
    if (info->ssi_signo != SIGCHLD && process_is_slurms((pid_t)info->ssi_pid))
        sigqueue(agent, SIGNAL_FROM_KEEPER, (union sigval){.sival_int = (int)info->ssi_signo});
    else if (info->ssi_signo == SIGTERM)
        kill(agent, SIGTERM);
}

static int wait_for_agent(pid_t agent, const sigset_t *signals)
{
    struct pollfd watched[] = {
        {.fd = signalfd(-1, signals, SFD_NONBLOCK), .events = POLLIN},
        {.fd = STDIN_FILENO, .events = POLLRDHUP},
    };
    int status = 0;
    while (!reap(agent, &status)) {
        poll(watched, 2, watched[0].fd < 0 ? (int)SECOND : -1);
        struct signalfd_siginfo info;
        if (read(watched[0].fd, &info, sizeof info) == sizeof info)
            pass_on(agent, &info);
        if (watched[1].revents)
            watched[1].fd = -1;
        if (watched[1].fd < 0 && is_stopped(agent)) /* the agent must see its link close */
            kill(agent, SIGCONT);
    }
    return status;
}

static _Noreturn void keep(pid_t agent, const sigset_t *signals)
{
    prctl(PR_SET_NAME, "rankrun-keeper"); /* so that it survives "killall -9 rankrun" */
    int status = wait_for_agent(agent, signals);
    proc_tree_clear();
    if (WIFSIGNALED(status))
        dprintf(STDERR_FILENO, "rankrun's agent %s\n", signal_describe_end(status).text);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_OWN_FAILURE);
}

int keeper_split(void)
{
    /* Signals for ranks come by way of the controller, also after "pkill -USR1 rankrun". */
    sigset_t signals;
    sigemptyset(&signals);
    const int blocked[] = {SIGCHLD, SIGTSTP, SIGNAL_FROM_KEEPER, SCHEDULER_SIGNALS};
    for (size_t i = 0; i < sizeof blocked / sizeof *blocked; i++)
        sigaddset(&signals, blocked[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return -1;
    pid_t agent = fork();
    if (agent < 0)
        return -1;
    if (agent > 0)
        keep(agent, &signals);
    setsid(); /* a signal to the keeper's process group must miss the agent, as it misses ranks */
    prctl(PR_SET_NAME, "rankrun");
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    return prctl(PR_SET_CHILD_SUBREAPER, 1);
}
