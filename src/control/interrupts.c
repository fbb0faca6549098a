#include "control/interrupts.h"

#include <signal.h>
#include <time.h>

enum { ECHO_NANOSECONDS = 20 * 1000 * 1000 };

static sigset_t only(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

void interrupt_absorb_echo(int number)
{
    sigset_t set = only(number);
    sigtimedwait(&set, NULL, &(struct timespec){.tv_nsec = ECHO_NANOSECONDS});
}

millis interrupt_suspend(void)
{
    millis before = clock_now();
    sigset_t set = only(SIGTSTP);
    raise(SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    return clock_now() - before;
}
