#include "control/agent_pool.h"

#include "base/text.h"
#include "engine/launcher_guard.h"
#include "job/bounds.h"
#include "link/channel.h"
#include "output/events.h"

#include <inttypes.h>
#include <stdlib.h>

/* A link closes a moment before the engine's process has printed the reason. */
#define EXPLANATION_TIME ((millis)500)
#define WORRYING_SILENCE (20 * SECOND)
/* For dismissed agents to exit, before their engine is ended. */
#define EXIT_TIME (2 * SECOND)

struct pooled_agent {
    uint64_t id;
    struct engine_call *call;
    size_t place; /* in its group */
    struct channel *channel;
    struct event *loss_timer;
    char *link_problem;
    bool engine_finished;
    bool can_be_cut;
    bool is_retired;
    bool is_away; /* a joined host's rankrun is suspended */
    bool has_warned_of_silence;
};

struct engine_call {
    struct agent_group *group; /* NULL while the call is idle or leaving */
    const struct engine *engine;
    void *engine_state;
    struct engine_request request;
    struct hosts hosts; /* owns its array, and borrows each host's texts */
    struct pooled_agent *agents;
    size_t finished_count;
    struct event *exit_timer; /* NULL unless the call is leaving */
    LIST_ENTRY(engine_call) others;
};

struct agent_pool {
    LIST_HEAD(, engine_call) engine_calls;
    uint64_t last_id;
    struct interrupt_listener listener;
    interrupt_fn *handler;
    void *context;
};

struct agent_group {
    struct agent_pool *pool;
    struct agent_handlers handlers;
    struct pooled_agent **agents;
    size_t count;
};

static size_t index_in_engine_call(const struct pooled_agent *agent)
{
    return (size_t)(agent - agent->call->agents);
}

static const char *label_of(const struct pooled_agent *agent)
{
    return agent->call->hosts.items[index_in_engine_call(agent)].label;
}

static void report_lost(struct pooled_agent *agent, char *reason, bool fell_silent)
{
    struct agent_group *group = agent->call->group;
    note(LEVEL_DETAIL, "agent %" PRIu64 ", on %s, is lost", agent->id, label_of(agent));
    agent_dismiss(group, agent->place);
    group->handlers.lost(group->handlers.context, agent->place, reason, fell_silent);
    free(reason);
}

static void on_loss_explained(EVENT_ARGS)
{
    struct pooled_agent *agent = context;
    char *reason =
        agent->link_problem
            ? str_format("its agent cannot be understood: %s; check that --agent-path is this "
                         "release, and that no start-up file leaves something printing",
                         agent->link_problem)
            : agent_explain(agent->call->group, agent->place);
    report_lost(agent, reason ? reason : str_copy("the link to its agent closed"), false);
}

static void on_message(void *context, struct message *message)
{
    struct pooled_agent *agent = context;
    struct agent_group *group = agent->call->group;
    if (agent->has_warned_of_silence)
        note(LEVEL_NEWS, "%s answers again", label_of(agent));
    agent->has_warned_of_silence = false;
    agent->is_away = message->type == MSG_AWAY;
    if (group)
        group->handlers.received(group->handlers.context, agent->place, message);
}

static void on_closed(void *context, const char *problem)
{
    struct pooled_agent *agent = context;
    agent->link_problem = str_copy_or_null(problem);
    if (!agent->is_retired)
        timer_start(agent->loss_timer, problem || agent->engine_finished ? 0 : EXPLANATION_TIME);
}

static void on_silence(void *context, millis silence)
{
    struct pooled_agent *agent = context;
    millis timeout = agent->call->request.job->lost_timeout;
    if (agent->is_retired || agent->is_away)
        return;
    if (silence >= timeout) {
        report_lost(agent,
                    str_format("no word from it for %s (--lost-timeout); it may be down or cut off",
                               duration_format(timeout).text),
                    true);
    } else if (silence >= WORRYING_SILENCE && !agent->has_warned_of_silence) {
        agent->has_warned_of_silence = true;
        note(LEVEL_WARNING,
             "%s has been silent for %s; it counts as lost after %s (--lost-timeout)",
             label_of(agent), duration_format(silence / SECOND * SECOND).text,
             duration_format(timeout).text);
    }
}

static void on_linked(void *context, size_t index, struct agent_link link)
{
    struct engine_call *call = context;
    struct pooled_agent *agent = &call->agents[index];
    agent->channel = channel_create(
        link.fd, link.fd, (struct channel_handlers){on_message, on_closed, on_silence, agent});
    agent->can_be_cut = link.can_be_cut;
    channel_encrypt(agent->channel, link.cipher);
    channel_keep_alive(agent->channel, call->request.job->lost_timeout);
    call->group->handlers.linked(call->group->handlers.context, agent->place, link.can_be_cut);
}

static bool has_finished(const struct engine_call *call)
{
    return !call->engine_state || call->finished_count == call->hosts.count;
}

static void on_finished(void *context, size_t index)
{
    struct engine_call *call = context;
    struct pooled_agent *agent = &call->agents[index];
    agent->engine_finished = true;
    call->finished_count++;
    /* An agent can outlive its keeper, and its last messages may still be unread. */
    if (!agent->is_retired && !channel_is_open(agent->channel))
        timer_start(agent->loss_timer, 0);
    if (call->exit_timer && has_finished(call))
        timer_start(call->exit_timer, 0);
}

static void on_warning(void *context, const char *text)
{
    (void)context;
    note(LEVEL_WARNING, "%s", text);
}

/* Takes over the array of `hosts`, which stand in for those of the request. */
static struct engine_call *create_engine_call(struct agent_pool *pool, const struct engine *engine,
                                              struct engine_request request, struct hosts hosts)
{
    size_t count = hosts.count;
    struct engine_call *call = mem_array(1, sizeof *call);
    *call = (struct engine_call){.engine = engine,
                                 .request = request,
                                 .hosts = hosts,
                                 .agents = mem_array(count, sizeof *call->agents)};
    call->request.hosts = &call->hosts;
    call->request.events = (struct engine_events){on_linked, on_finished, on_warning, call};
    for (struct pooled_agent *agent = call->agents; agent < call->agents + count; agent++)
        *agent = (struct pooled_agent){.id = ++pool->last_id,
                                       .call = call,
                                       .loss_timer = loop_timer(on_loss_explained, agent)};
    LIST_INSERT_HEAD(&pool->engine_calls, call, others);
    return call;
}

static void destroy_engine_call(struct engine_call *call)
{
    for (size_t i = 0; i < call->hosts.count; i++) {
        channel_destroy(call->agents[i].channel);
        event_release(&call->agents[i].loss_timer);
        free(call->agents[i].link_problem);
    }
    if (call->engine_state)
        call->engine->destroy(call->engine_state);
    LIST_REMOVE(call, others);
    event_release(&call->exit_timer);
    free(call->hosts.items);
    free(call->agents);
    free(call);
}

static void on_exit_due(EVENT_ARGS)
{
    destroy_engine_call(context);
}

static void dismiss_engine_call(struct engine_call *call)
{
    for (size_t i = 0; i < call->hosts.count; i++)
        channel_close(call->agents[i].channel);
    call->exit_timer = loop_timer(on_exit_due, call);
    timer_start(call->exit_timer, has_finished(call) ? 0 : EXIT_TIME);
}

static bool is_idle(const struct engine_call *call)
{
    return !call->group && !call->exit_timer;
}

/* A step without --overlap would keep a node from every other step, also once its agent is gone. */
static bool can_serve_in_part(const struct engine_call *call)
{
    return call->engine->logs_in ||
           (call->engine->starts_steps && !call->hosts.items[0].avoids_overlap);
}

static bool is_whole(const struct engine_call *call, const struct hosts *hosts)
{
    bool fits = call->hosts.count == hosts->count;
    for (size_t i = 0; fits && i < call->hosts.count; i++)
        fits = channel_is_open(call->agents[i].channel) &&
               text_equal(call->hosts.items[i].label, hosts->items[i].label);
    return fits;
}

/* The search starts at `likely`, because most hosts keep their places between attempts. */
static size_t find_host(const struct hosts *hosts, const char *label, size_t likely)
{
    for (size_t i = 0; i < hosts->count; i++)
        if (text_equal(hosts->items[(likely + i) % hosts->count].label, label))
            return (likely + i) % hosts->count;
    return hosts->count;
}

/* Fills the places of the hosts on which the call has an agent, and dismisses its other agents. */
static void take_idle_agents(struct agent_group *group, struct engine_call *call,
                             const struct hosts *hosts, struct pooled_agent **places)
{
    bool may_serve = can_serve_in_part(call) || is_whole(call, hosts);
    for (size_t i = 0; i < call->hosts.count && may_serve; i++) {
        struct pooled_agent *agent = &call->agents[i];
        size_t place = find_host(hosts, label_of(agent), i);
        if (place < hosts->count && !places[place] && channel_is_open(agent->channel)) {
            places[place] = agent;
            call->group = group;
        } else {
            channel_close(agent->channel);
        }
    }
    if (!call->group)
        dismiss_engine_call(call);
}

/* Returns NULL if no place is empty. */
static struct engine_call *fill_empty_places(struct agent_group *group, const struct engine *engine,
                                             struct engine_request request,
                                             struct pooled_agent **places)
{
    const struct hosts *all = request.hosts;
    struct hosts missing = {.items = mem_array(all->count, sizeof(struct host))};
    for (size_t i = 0; i < all->count; i++) {
        missing.spare_count += !places[i] && i >= all->count - all->spare_count;
        if (!places[i])
            missing.items[missing.count++] = all->items[i];
    }
    if (missing.count == 0) {
        free(missing.items);
        return NULL;
    }
    struct engine_call *call = create_engine_call(group->pool, engine, request, missing);
    call->group = group;
    for (size_t i = 0, next = 0; i < all->count; i++)
        if (!places[i])
            places[i] = &call->agents[next++];
    return call;
}

static bool on_interrupt(void *context, const struct interrupt *interrupt)
{
    struct agent_pool *pool = context;
    bool is_taken = pool->handler(pool->context, interrupt);
    if (interrupt->kind != INTERRUPT_SUSPEND && interrupt->kind != INTERRUPT_RESUME)
        return is_taken;
    struct message message = {.type =
                                  interrupt->kind == INTERRUPT_SUSPEND ? MSG_AWAY : MSG_HEARTBEAT};
    for (struct engine_call *call = LIST_FIRST(&pool->engine_calls); call;
         call = LIST_NEXT(call, others)) {
        for (size_t i = 0; i < call->hosts.count; i++) {
            channel_send(call->agents[i].channel, &message);
            channel_flush(call->agents[i].channel);
        }
    }
    return true;
}

struct agent_pool *agent_pool_create(interrupt_fn *handler, void *context)
{
    struct agent_pool *pool = mem_array(1, sizeof *pool);
    *pool = (struct agent_pool){.handler = handler, .context = context};
    interrupts_listen(&pool->listener, on_interrupt, pool);
    return pool;
}

static bool is_clear(void *context)
{
    return agent_pool_is_clear(context);
}

void agent_pool_destroy(struct agent_pool *pool)
{
    if (!pool)
        return;
    interrupts_stop_listening(&pool->listener);
    agent_pool_dismiss_idle(pool);
    loop_run(is_clear, pool, CLEARING_TIME);
    free(pool);
}

void agent_pool_broadcast(struct agent_pool *pool, const struct message *message)
{
    for (struct engine_call *call = LIST_FIRST(&pool->engine_calls); call;
         call = LIST_NEXT(call, others))
        for (size_t i = 0; call->group && i < call->hosts.count; i++)
            channel_send(call->agents[i].channel, message);
}

void agent_pool_dismiss_inseparable(struct agent_pool *pool)
{
    for (struct engine_call *call = LIST_FIRST(&pool->engine_calls); call;
         call = LIST_NEXT(call, others))
        if (is_idle(call) && !can_serve_in_part(call))
            dismiss_engine_call(call);
}

void agent_pool_dismiss_idle(struct agent_pool *pool)
{
    for (struct engine_call *call = LIST_FIRST(&pool->engine_calls); call;
         call = LIST_NEXT(call, others))
        if (is_idle(call))
            dismiss_engine_call(call);
}

bool agent_pool_is_clear(const struct agent_pool *pool)
{
    for (struct engine_call *call = LIST_FIRST(&pool->engine_calls); call;
         call = LIST_NEXT(call, others))
        if (call->exit_timer)
            return false;
    return guarded_processes_have_ended();
}

struct agent_group *agent_group_create(struct agent_pool *pool, struct agent_handlers handlers)
{
    struct agent_group *group = mem_array(1, sizeof *group);
    *group = (struct agent_group){.pool = pool, .handlers = handlers};
    return group;
}

int agent_group_add(struct agent_group *group, const struct engine *engine,
                    struct engine_request request, struct error *err)
{
    size_t count = request.hosts->count;
    struct pooled_agent **places = mem_array(count, sizeof(struct pooled_agent *));
    for (struct engine_call *call = LIST_FIRST(&group->pool->engine_calls); call;
         call = LIST_NEXT(call, others)) {
        if (!is_idle(call) || call->request.job != request.job)
            continue;
        if (group->handlers.takes_idle_agents)
            take_idle_agents(group, call, request.hosts, places);
        else if (!can_serve_in_part(call))
            dismiss_engine_call(call);
    }
    struct engine_call *fresh = fill_empty_places(group, engine, request, places);
    for (size_t i = 0; i < count; i++) {
        group->agents = mem_grow(group->agents, group->count, sizeof(struct pooled_agent *));
        group->agents[group->count] = places[i];
        places[i]->place = group->count++;
        places[i]->is_retired = false;
    }
    for (size_t i = 0; i < count; i++)
        if (places[i]->call != fresh)
            group->handlers.linked(group->handlers.context, places[i]->place,
                                   places[i]->can_be_cut);
    free(places);
    if (fresh)
        fresh->engine_state = engine->start(&fresh->request, err);
    agent_group_flush(group);
    return !fresh || fresh->engine_state ? 0 : -1;
}

/* The engine's process for a host that has gone silent would not end by itself. */
static void make_idle(struct engine_call *call)
{
    call->group = NULL;
    for (size_t i = 0; i < call->hosts.count; i++)
        if (!channel_is_open(call->agents[i].channel) && !call->agents[i].engine_finished)
            call->engine->cancel(call->engine_state, i);
}

void agent_group_release(struct agent_group *group, bool may_idle)
{
    if (!group)
        return;
    bool stays = may_idle && agent_group_can_idle(group);
    for (struct engine_call *call = LIST_FIRST(&group->pool->engine_calls), *next; call;
         call = next) {
        next = LIST_NEXT(call, others);
        if (call->group == group && stays)
            make_idle(call);
        else if (call->group == group)
            destroy_engine_call(call);
    }
    free(group->agents);
    free(group);
}

bool agent_group_can_idle(const struct agent_group *group)
{
    bool is_any_left = false;
    for (size_t i = 0; i < group->count; i++) {
        const struct pooled_agent *agent = group->agents[i];
        bool is_open = channel_is_open(agent->channel);
        if (!agent->is_retired || !agent->channel || (!is_open && !can_serve_in_part(agent->call)))
            return false;
        is_any_left = is_any_left || is_open;
    }
    return is_any_left;
}

bool agent_group_has_finished(const struct agent_group *group)
{
    for (struct engine_call *call = LIST_FIRST(&group->pool->engine_calls); call;
         call = LIST_NEXT(call, others))
        if (call->group == group && !has_finished(call))
            return false;
    return true;
}

void agent_group_flush(struct agent_group *group)
{
    for (size_t i = 0; i < group->count; i++)
        agent_flush(group, i);
}

void agent_group_broadcast(struct agent_group *group, const struct message *message)
{
    for (size_t i = 0; i < group->count; i++)
        agent_send(group, i, message);
    agent_group_flush(group);
}

void agent_send(struct agent_group *group, size_t agent, const struct message *message)
{
    channel_send(group->agents[agent]->channel, message);
}

void agent_flush(struct agent_group *group, size_t agent)
{
    channel_flush(group->agents[agent]->channel);
}

bool agent_is_linked(const struct agent_group *group, size_t agent)
{
    return group->agents[agent]->channel != NULL;
}

uint64_t agent_id(const struct agent_group *group, size_t agent)
{
    return group->agents[agent]->id;
}

void agent_ignore_loss(struct agent_group *group, size_t agent)
{
    group->agents[agent]->is_retired = true;
    event_del(group->agents[agent]->loss_timer);
}

void agent_dismiss(struct agent_group *group, size_t agent)
{
    struct pooled_agent *own = group->agents[agent];
    const struct engine_call *call = own->call;
    agent_ignore_loss(group, agent);
    channel_close(own->channel);
    if (!own->channel && call->engine_state && call->engine->cancel)
        call->engine->cancel(call->engine_state, index_in_engine_call(own));
}

char *agent_explain(const struct agent_group *group, size_t agent)
{
    const struct pooled_agent *own = group->agents[agent];
    return own->call->engine->explain(own->call->engine_state, index_in_engine_call(own));
}
