/* What signals mean to rankrun. The meaning is the same in every command.
 *
 * Before the first listener is added, no process has been started, so a signal has its default
 * effect. From then on, a request to stop that no listener takes is kept for the next listener. */
#pragma once

#include "base/duration.h"

#include <stdbool.h>
#include <sys/queue.h>

struct interrupt {
    enum {
        INTERRUPT_STOP,    /* one of STOPPING_SIGNALS */
        INTERRUPT_TIME_UP, /* Slurm says that the time limit is near */
        INTERRUPT_USER,    /* SIGUSR1 or SIGUSR2, which are for the user's program */
        INTERRUPT_SUSPEND, /* Ctrl-Z: the process stops as soon as the listeners return */
        INTERRUPT_RESUME,
    } kind;
    int number;
    bool by_scheduler;
};

/* Returns whether the listener has taken the interrupt. */
typedef bool interrupt_fn(void *context, const struct interrupt *interrupt);

struct interrupt_listener {
    interrupt_fn *handler; /* NULL while not listening */
    void *context;
    LIST_ENTRY(interrupt_listener) others;
};

void interrupts_listen(struct interrupt_listener *listener, interrupt_fn *handler, void *context);
void interrupts_stop_listening(struct interrupt_listener *listener);
/* The signal of a request to stop that is being kept, or 0. */
int interrupts_kept_stop(void);
/* The monotonic clock without the time spent under Ctrl-Z, which counts towards no timeout. */
millis interrupts_clock(void);
