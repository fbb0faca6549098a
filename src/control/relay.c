#include "control/relay.h"

#include "base/numbers.h"
#include "diagnose/repeated_warnings.h"
#include "output/events.h"

#include <stdlib.h>

/* Under a stalled reader every window fills, so their sum is what bounds our memory. A window below
 * a page costs a message and a write for every few lines, so a large job gets a larger sum. */
enum { ALL_WINDOWS = 8 << 20, ALL_WINDOWS_OF_LARGE_JOB = 80 << 20 };
enum { WIDEST_WINDOW = 128 << 10, CHEAP_WINDOW = 4 << 10, NARROWEST_WINDOW = 512 };

#define LONG_HOLD (2 * SECOND)
#define UNREAD_TIME ((millis)20)

struct relay {
    const struct plan *plan;
    struct agent_group *agents;
    struct console *console;
    struct rank_logs *logs;
    uint32_t window;
    uint32_t *owed; /* STREAM_COUNT per rank */
    millis last_active;
    struct repeated_warnings warnings;
    struct numbers withheld; /* the streams, as indexes of `owed`, whose credit waits for room */
    bool *is_withheld;       /* likewise per stream */
    struct event *holding_timer;
    millis last_held; /* when ranks last had to wait for long; 0 if they never had to */
};

static void repay(struct relay *relay, uint32_t rank, uint32_t stream)
{
    uint32_t index = (rank * STREAM_COUNT) + stream;
    uint32_t *owed = &relay->owed[index];
    if (*owed < relay->window / 2 || relay->is_withheld[index])
        return;
    if (!console_has_room(relay->console, relay->plan->ranks_before + rank, stream) ||
        !rank_logs_have_room(relay->logs)) {
        relay->is_withheld[index] = true;
        numbers_add(&relay->withheld, index);
        if (relay->withheld.count == 1 && !timer_is_running(relay->holding_timer))
            timer_start(relay->holding_timer, LONG_HOLD);
        return;
    }
    agent_send(relay->agents, relay->plan->ranks[rank].host,
               &(struct message){.type = MSG_CREDIT, .credit = {rank, stream, *owed}});
    *owed = 0;
}

bool relay_output(struct relay *relay, const struct output *output)
{
    rank_logs_write(relay->logs, output);
    /* Looking for repeated warnings takes time, so it is skipped just after a sign of progress. */
    millis now = rank_logs_last_written(relay->logs, output->rank);
    bool shows_progress = now - relay->last_active >= UNREAD_TIME &&
                          repeated_warnings_shows_progress(&relay->warnings, output->bytes.data,
                                                           output->bytes.length);
    if (shows_progress)
        relay->last_active = now;
    console_write(relay->console, &(struct output){relay->plan->ranks_before + output->rank,
                                                   output->stream, output->bytes});
    relay->owed[((size_t)output->rank * STREAM_COUNT) + output->stream] +=
        (uint32_t)output->bytes.length;
    repay(relay, output->rank, output->stream);
    return shows_progress;
}

void relay_resume(struct relay *relay)
{
    struct numbers withheld = relay->withheld;
    if (withheld.count == 0)
        return;
    relay->withheld = (struct numbers){0};
    relay->last_active = clock_now();
    for (size_t i = 0; i < withheld.count; i++) {
        relay->is_withheld[withheld.items[i]] = false;
        repay(relay, withheld.items[i] / STREAM_COUNT, withheld.items[i] % STREAM_COUNT);
    }
    if (relay->withheld.count == 0)
        event_del(relay->holding_timer);
    numbers_free(&withheld);
}

static void on_long_hold(EVENT_ARGS)
{
    struct relay *relay = context;
    const char *blocked = console_name_blocked(relay->console);
    if (!relay->last_held && blocked)
        note(LEVEL_WARNING,
             "ranks are waiting for rankrun, because %s is not being read, and the room on disk "
             "for its backlog is used up; read it, or show less with --show-ranks",
             blocked);
    else if (!relay->last_held)
        note(LEVEL_WARNING, "ranks are waiting for rankrun, because the run directory does not "
                            "take their logs; check its file server");
    relay->last_held = clock_now();
    timer_start(relay->holding_timer, LONG_HOLD);
}

static uint32_t choose_window(size_t streams)
{
    size_t least = min_size(ALL_WINDOWS_OF_LARGE_JOB / streams, CHEAP_WINDOW);
    size_t share = min_size(ALL_WINDOWS / streams, WIDEST_WINDOW);
    return (uint32_t)max_size(max_size(share, least), NARROWEST_WINDOW);
}

struct relay *relay_create(struct log_store *store, const struct plan *plan,
                           struct agent_group *agents, struct console *console,
                           const char *directory)
{
    size_t streams = (size_t)plan->world_size * STREAM_COUNT;
    struct relay *relay = mem_array(1, sizeof *relay);
    *relay = (struct relay){
        .plan = plan,
        .agents = agents,
        .console = console,
        .last_active = clock_now(),
        .window = choose_window(streams),
        .owed = mem_array(streams, sizeof *relay->owed),
        .is_withheld = mem_array(streams, sizeof(bool)),
        .holding_timer = loop_timer(on_long_hold, relay),
    };
    relay->logs =
        rank_logs_create(store, (struct role_place){directory, plan->input.job->role != NULL,
                                                    plan->ranks_before, plan->world_size});
    return relay;
}

void relay_destroy(struct relay *relay)
{
    if (!relay)
        return;
    rank_logs_destroy(relay->logs);
    event_release(&relay->holding_timer);
    numbers_free(&relay->withheld);
    free(relay->is_withheld);
    free(relay->owed);
    free(relay);
}

uint32_t relay_window(const struct relay *relay)
{
    return relay->window;
}

millis relay_last_active(const struct relay *relay)
{
    return relay->withheld.count ? clock_now() : relay->last_active;
}

bool relay_has_just_held_ranks(const struct relay *relay)
{
    return relay->last_held && (relay->withheld.count || clock_now() - relay->last_held < MINUTE);
}

struct rank_logs *relay_logs(const struct relay *relay)
{
    return relay->logs;
}
