#include "base/signals.h"

#include "base/mem.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

/* sigabbrev_np would do, but needs glibc 2.32. */
#define NAMED(number) [number] = #number
static const char *const names[] = {
    NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT), NAMED(SIGILL),  NAMED(SIGTRAP),
    NAMED(SIGABRT), NAMED(SIGBUS),  NAMED(SIGFPE),  NAMED(SIGKILL), NAMED(SIGUSR1),
    NAMED(SIGSEGV), NAMED(SIGUSR2), NAMED(SIGPIPE), NAMED(SIGALRM), NAMED(SIGTERM),
    NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGPROF), NAMED(SIGPWR),  NAMED(SIGSYS),
};

struct signal_text signal_name(int number)
{
    struct signal_text out;
    if (number > 0 && (size_t)number < COUNT_OF(names) && names[number])
        snprintf(out.text, sizeof out.text, "%s", names[number]);
    else
        snprintf(out.text, sizeof out.text, "signal %d", number);
    return out;
}

struct signal_text signal_describe_end(int wait_status)
{
    struct signal_text out;
    if (WIFSIGNALED(wait_status))
        snprintf(out.text, sizeof out.text, "was killed by %.20s",
                 signal_name(WTERMSIG(wait_status)).text);
    else
        snprintf(out.text, sizeof out.text, "exited with status %d", WEXITSTATUS(wait_status));
    return out;
}
