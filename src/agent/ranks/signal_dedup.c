#include "agent/ranks/signal_dedup.h"

#include "base/mem.h"

#include <signal.h>
#include <stdlib.h>

/* Slurm signals a node's keeper and agent together, but the controller may be on another node. */
#define WAIT_AFTER_KEEPER ((millis)200)
#define WAIT_AFTER_CONTROLLER SECOND
#define LONGEST_PENDING_SIGNAL (3 * SECOND)

/* The reports of one signal that Slurm has sent. */
struct pending_signal {
    struct signal_dedup *dedup;
    struct event *timer; /* runs while the ranks are owed the signal */
    int number;
    unsigned sources; /* as bits */
    millis began;
};

struct signal_dedup {
    void (*deliver)(void *context, int number);
    void *context;
    struct pending_signal by_number[NSIG];
};

static void deliver(struct pending_signal *pending)
{
    event_del(pending->timer);
    pending->dedup->deliver(pending->dedup->context, pending->number);
}

static void on_no_direct_signal(EVENT_ARGS)
{
    deliver(context);
}

void signal_dedup_hear(struct signal_dedup *dedup, int number, enum signal_path source)
{
    if (number <= 0 || number >= NSIG)
        return;
    struct pending_signal *pending = &dedup->by_number[number];
    if (!pending->timer)
        *pending =
            (struct pending_signal){dedup, loop_timer(on_no_direct_signal, pending), number, 0, 0};
    bool is_new = !pending->sources || pending->sources >> source & 1 ||
                  clock_now() - pending->began > LONGEST_PENDING_SIGNAL;
    if (is_new && timer_is_running(pending->timer))
        deliver(pending);
    if (is_new) {
        pending->sources = 0;
        pending->began = clock_now();
    }
    pending->sources |= 1U << source;
    if (source == SIGNAL_VIA_DIRECT)
        event_del(pending->timer);
    else if (is_new || (source == SIGNAL_VIA_KEEPER && timer_is_running(pending->timer)))
        timer_start(pending->timer,
                    source == SIGNAL_VIA_KEEPER ? WAIT_AFTER_KEEPER : WAIT_AFTER_CONTROLLER);
}

struct signal_dedup *signal_dedup_create(void (*deliver_signal)(void *context, int number),
                                         void *context)
{
    struct signal_dedup *dedup = mem_array(1, sizeof *dedup);
    dedup->deliver = deliver_signal;
    dedup->context = context;
    return dedup;
}

void signal_dedup_destroy(struct signal_dedup *dedup)
{
    for (size_t i = 0; i < COUNT_OF(dedup->by_number); i++)
        event_release(&dedup->by_number[i].timer);
    free(dedup);
}
