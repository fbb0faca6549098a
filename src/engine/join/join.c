/* The join engine: the first host's agent is a child of the controller, and each other host's own
 * rankrun is asked to start one and call back. */
#include "engine/engine.h"
#include "engine/join/rendezvous.h"
#include "engine/link_listener.h"
#include "engine/link_process.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define LOOK_INTERVAL (SECOND / 4)

enum peer_state { AWAITED, SETTLED, GONE };

struct join {
    struct engine_request request;
    struct link_process own;
    struct link_listener *listener;
    enum peer_state *states; /* one per host */
    uint64_t *asked_on;      /* likewise, the connection on which the host was asked */
    struct event *look_timer;
};

static bool is_own(const struct join *join, size_t agent)
{
    return join->request.hosts->items[agent].node_rank == 0;
}

/* A joined host has no process on this machine, so from here on only the link shows the host's
 * state. */
static void settle(struct join *join, size_t agent, enum peer_state state)
{
    join->states[agent] = state;
    join->request.events.finished(join->request.events.context, agent);
}

static void on_admitted(void *context, const char *number, int fd, struct cipher *cipher)
{
    struct join *join = context;
    size_t agent = strtoul(number, NULL, 10);
    if (agent >= join->request.hosts->count || is_own(join, agent) ||
        join->states[agent] != AWAITED) {
        cipher_destroy(cipher);
        close(fd);
        return;
    }
    join->request.events.linked(join->request.events.context, agent,
                                (struct agent_link){fd, cipher, true});
    settle(join, agent, SETTLED);
}

static void on_own_agent_ended(void *context)
{
    settle(context, 0, SETTLED);
}

static uint64_t find_connection(const struct join *join, size_t agent)
{
    return rendezvous_connection_id(join->request.rendezvous,
                                    join->request.hosts->items[agent].node_rank);
}

/* A host that hangs up after it was asked will never call back. */
static void on_look_due(EVENT_ARGS)
{
    struct join *join = context;
    for (size_t i = 0; i < join->request.hosts->count; i++) {
        if (is_own(join, i) || join->states[i] != AWAITED)
            continue;
        if (find_connection(join, i) == join->asked_on[i])
            timer_start(join->look_timer, LOOK_INTERVAL);
        else
            settle(join, i, GONE);
    }
}

static void attach_all(struct join *join)
{
    char *ticket = ticket_write(link_listener_ticket(join->listener));
    timer_start(join->look_timer, LOOK_INTERVAL);
    for (uint32_t i = 0; i < join->request.hosts->count; i++) {
        join->asked_on[i] = find_connection(join, i);
        if (!is_own(join, i) &&
            !rendezvous_tell(join->request.rendezvous, join->request.hosts->items[i].node_rank,
                             &(struct message){.type = MSG_ATTACH, .attach = {i, ticket}}))
            settle(join, i, GONE);
    }
    free(ticket);
}

static void join_destroy(void *state)
{
    struct join *join = state;
    link_listener_close(join->listener);
    link_process_reset(&join->own);
    event_release(&join->look_timer);
    free(join->states);
    free(join->asked_on);
    free(join);
}

/* This host is the first of the request's, unless it has been left out. */
static int start_own_agent(struct join *join, struct error *err)
{
    const struct engine_request *request = &join->request;
    if (!is_own(join, 0))
        return 0;
    int fd = link_process_start(
        &join->own,
        (struct link_command){.env = request->env, .ended = on_own_agent_ended, .context = join});
    if (fd < 0)
        return fail(err, "cannot start rankrun's agent: %s", strerror(errno));
    request->events.linked(request->events.context, 0, (struct agent_link){fd, NULL, false});
    return 0;
}

static void *join_start(const struct engine_request *request, struct error *err)
{
    struct join *join = mem_array(1, sizeof *join);
    join->request = *request;
    join->states = mem_array(request->hosts->count, sizeof *join->states);
    join->asked_on = mem_array(request->hosts->count, sizeof *join->asked_on);
    join->look_timer = loop_timer(on_look_due, join);
    /* The port at which the hosts have met may be rank 0's by now. */
    join->listener =
        link_listener_open(request->job->link_addr, 0, request->hosts->count - is_own(join, 0),
                           on_admitted, join, err);
    if (!join->listener || start_own_agent(join, err) < 0) {
        join_destroy(join);
        return NULL;
    }
    attach_all(join);
    return join;
}

static char *join_explain(void *state, size_t agent)
{
    struct join *join = state;
    if (is_own(join, agent))
        return link_process_explain(&join->own, "rankrun's agent");
    if (join->states[agent] == AWAITED)
        return str_format("it has not called back on TCP port %u; look for a firewall",
                          link_listener_ticket(join->listener)->port);
    return str_copy(join->states[agent] == GONE
                        ? "no rankrun is running there; start it again, there or on another host"
                        : "its own rankrun has gone, or lost its agent; see what it has said");
}

static void join_cancel(void *state, size_t agent)
{
    struct join *join = state;
    if (join->states[agent] == AWAITED)
        settle(join, agent, GONE);
}

static void join_add_command(const struct engine_request *request, struct strv *words)
{
    engine_local.add_command(request, words);
}

const struct engine engine_join = {
    .name = "join",
    .start = join_start,
    .explain = join_explain,
    .cancel = join_cancel,
    .add_command = join_add_command,
    .destroy = join_destroy,
};
