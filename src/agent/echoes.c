#include "agent/echoes.h"

#include "base/mem.h"

#include <signal.h>
#include <stdlib.h>

/* The keeper is signalled in the same sweep as the agent, the controller in another node's. */
#define WAIT_AFTER_KEEPER ((millis)200)
#define WAIT_AFTER_CONTROLLER SECOND
#define LONGEST_EPISODE (3 * SECOND)

/* All that is heard of one sending. */
struct episode {
    struct echoes *echoes;
    struct event *timer; /* runs while the ranks are owed the signal */
    int number;
    unsigned sources; /* as bits */
    millis began;
};

struct echoes {
    struct loop *loop;
    void (*deliver)(void *context, int number);
    void *context;
    struct episode episodes[NSIG];
};

static void deliver(struct episode *episode)
{
    event_del(episode->timer);
    episode->echoes->deliver(episode->echoes->context, episode->number);
}

static void on_no_direct_signal(EVENT_ARGS)
{
    deliver(context);
}

void echoes_hear(struct echoes *echoes, int number, enum echo_source source)
{
    if (number <= 0 || number >= NSIG)
        return;
    struct episode *episode = &echoes->episodes[number];
    if (!episode->timer)
        *episode = (struct episode){echoes, loop_timer(echoes->loop, on_no_direct_signal, episode),
                                    number, 0, 0};
    bool is_new = !episode->sources || episode->sources >> source & 1 ||
                  clock_now() - episode->began > LONGEST_EPISODE;
    if (is_new && timer_is_running(episode->timer))
        deliver(episode);
    if (is_new) {
        episode->sources = 0;
        episode->began = clock_now();
    }
    episode->sources |= 1U << source;
    if (source == ECHO_DIRECT)
        event_del(episode->timer);
    else if (is_new || (source == ECHO_KEEPER && timer_is_running(episode->timer)))
        timer_start(episode->timer,
                    source == ECHO_KEEPER ? WAIT_AFTER_KEEPER : WAIT_AFTER_CONTROLLER);
}

struct echoes *echoes_create(struct loop *loop, void (*deliver_signal)(void *context, int number),
                             void *context)
{
    struct echoes *echoes = mem_array(1, sizeof *echoes);
    echoes->loop = loop;
    echoes->deliver = deliver_signal;
    echoes->context = context;
    return echoes;
}

void echoes_destroy(struct echoes *echoes)
{
    for (size_t i = 0; i < COUNT_OF(echoes->episodes); i++)
        event_release(&echoes->episodes[i].timer);
    free(echoes);
}
