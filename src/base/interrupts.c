#include "base/interrupts.h"

#include "base/loop.h"
#include "base/mem.h"
#include "base/process.h"
#include "base/signals.h"
#include "base/slurm_daemon.h"

#include <pthread.h>
#include <signal.h>

/* timeout(1) and some wrappers signal a process and then its group. The repeated signal would count
 * as a second Ctrl-C, and cost the ranks their checkpoint. So the first SIGINT is held for this
 * long, and merged with a repetition. */
#define REPETITION_TIME ((millis)20)

static struct {
    LIST_HEAD(, interrupt_listener) listeners;
    struct interrupt kept[INTERRUPT_TIME_UP + 1]; /* by kind; a number of 0 marks a free place */
    struct event *kept_timer;
    struct event *repetition_timer;
    struct interrupt first_sigint;
    millis time_suspended;
} interrupts;

static void deliver(struct interrupt interrupt)
{
    bool is_taken = false;
    for (struct interrupt_listener *at = LIST_FIRST(&interrupts.listeners); at;
         at = LIST_NEXT(at, others))
        is_taken = at->handler(at->context, &interrupt) || is_taken;
    if (interrupt.kind < COUNT_OF(interrupts.kept))
        interrupts.kept[interrupt.kind] = is_taken ? (struct interrupt){0} : interrupt;
}

static void on_kept_due(EVENT_ARGS)
{
    (void)context;
    for (size_t kind = 0; kind < COUNT_OF(interrupts.kept); kind++)
        if (interrupts.kept[kind].number)
            deliver(interrupts.kept[kind]);
}

static void on_first_sigint_due(EVENT_ARGS)
{
    (void)context;
    deliver(interrupts.first_sigint);
}

static void suspend(void)
{
    deliver((struct interrupt){.kind = INTERRUPT_SUSPEND});
    millis before = clock_now();
    sigset_t only_this;
    sigemptyset(&only_this);
    sigaddset(&only_this, SIGTSTP);
    raise(SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &only_this, NULL);
    pthread_sigmask(SIG_BLOCK, &only_this, NULL);
    interrupts.time_suspended += clock_now() - before;
    deliver((struct interrupt){.kind = INTERRUPT_RESUME});
}

static void hold_first_sigint(bool by_scheduler)
{
    timer_start(interrupts.repetition_timer, interrupts.first_sigint.number ? 0 : REPETITION_TIME);
    interrupts.first_sigint = (struct interrupt){INTERRUPT_STOP, SIGINT, by_scheduler};
}

static void on_signal(void *context, int number, struct signal_origin origin)
{
    (void)context;
    bool by_scheduler = process_is_slurms(origin.sender);
    if (number == SIGTSTP)
        suspend();
    else if (number == SIGUSR1 || number == SIGUSR2)
        deliver((struct interrupt){INTERRUPT_USER, number, by_scheduler});
    else if (number == SIGNAL_TIME_IS_SHORT && by_scheduler)
        deliver((struct interrupt){INTERRUPT_TIME_UP, number, true});
    else if (number == SIGINT &&
             (!interrupts.first_sigint.number || timer_is_running(interrupts.repetition_timer)))
        hold_first_sigint(by_scheduler);
    else if (number != SIGNAL_TIME_IS_SHORT)
        deliver((struct interrupt){INTERRUPT_STOP, number, by_scheduler});
}

void interrupts_listen(struct interrupt_listener *listener, interrupt_fn *handler, void *context)
{
    if (!interrupts.kept_timer) {
        loop_watch_signals((const int[]){STOPPING_SIGNALS, SIGUSR1, SIGUSR2, SIGTSTP,
                                         SIGNAL_TIME_IS_SHORT,
                                         process_ignores_hangup() ? 0 : SIGHUP, 0},
                           on_signal, NULL);
        interrupts.kept_timer = loop_timer(on_kept_due, NULL);
        interrupts.repetition_timer = loop_timer(on_first_sigint_due, NULL);
    }
    *listener = (struct interrupt_listener){.handler = handler, .context = context};
    LIST_INSERT_HEAD(&interrupts.listeners, listener, others);
    timer_start(interrupts.kept_timer, 0);
}

void interrupts_stop_listening(struct interrupt_listener *listener)
{
    if (listener->handler)
        LIST_REMOVE(listener, others);
    listener->handler = NULL;
}

int interrupts_kept_stop(void)
{
    return interrupts.kept[INTERRUPT_STOP].number;
}

millis interrupts_clock(void)
{
    return clock_now() - interrupts.time_suspended;
}
