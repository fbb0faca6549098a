#include "control/fleet.h"

#include "link/channel.h"

#include <stdlib.h>

/* A link closes a moment before its carrier has said why. */
#define EXPLANATION_TIME ((millis)500)
#define WORRYING_SILENCE (20 * SECOND)

struct member {
    struct fleet *fleet;
    size_t index;
    struct channel *channel;
    struct event *loss_timer;
    char *link_problem;
    bool engine_finished;
    bool can_be_cut;
    bool dismissed;
    bool worried;
    bool fell_silent;
};

struct fleet {
    const struct engine *engine;
    void *engine_state;
    struct engine_request request;
    struct console *console;
    struct fleet_handlers handlers;
    struct member *members;
    size_t finished_count;
};

static void say(const struct fleet *fleet, enum tone tone, char *owned)
{
    if (fleet->console)
        console_say(fleet->console, tone, "%s", owned);
    else if (!fleet->request.job->quiet)
        note_print(tone, owned);
    free(owned);
}

static const char *label_of(const struct member *member)
{
    return member->fleet->request.hosts->items[member->index].label;
}

static void report_lost(struct member *member, char *reason)
{
    struct fleet *fleet = member->fleet;
    fleet_dismiss(fleet, member->index);
    fleet->handlers.lost(fleet->handlers.context, member->index, reason);
    free(reason);
}

static void on_loss_explained(EVENT_ARGS)
{
    struct member *member = context;
    char *reason =
        member->link_problem
            ? str_format("its agent cannot be understood: %s; check that --agent-path is "
                         "this release, and that no start-up file leaves something printing",
                         member->link_problem)
            : fleet_explain(member->fleet, member->index);
    report_lost(member, reason ? reason : str_copy("the link to its agent closed"));
}

static void on_message(void *context, struct message *message)
{
    struct member *member = context;
    struct fleet *fleet = member->fleet;
    if (member->worried)
        say(fleet, TONE_NEWS, str_format("%s answers again", label_of(member)));
    member->worried = false;
    fleet->handlers.received(fleet->handlers.context, member->index, message);
}

static void on_closed(void *context, const char *problem)
{
    struct member *member = context;
    member->link_problem = str_copy_or_null(problem);
    if (!member->dismissed)
        timer_start(member->loss_timer, problem || member->engine_finished ? 0 : EXPLANATION_TIME);
}

static void on_silence(void *context, millis silence)
{
    struct member *member = context;
    millis timeout = member->fleet->request.job->lost_timeout;
    if (member->dismissed)
        return;
    if (silence >= timeout) {
        member->fell_silent = true;
        report_lost(member, str_format("no word from it for %s (--lost-timeout); it may be down or "
                                       "cut off",
                                       duration_format(timeout).text));
    } else if (silence >= WORRYING_SILENCE && !member->worried) {
        member->worried = true;
        say(member->fleet, TONE_WARNING,
            str_format("%s has been silent for %s; it counts as "
                       "lost after %s (--lost-timeout)",
                       label_of(member), duration_format(silence / SECOND * SECOND).text,
                       duration_format(timeout).text));
    }
}

static void on_linked(void *context, size_t agent, struct agent_link link)
{
    struct fleet *fleet = context;
    struct member *member = &fleet->members[agent];
    member->channel =
        channel_create(fleet->request.loop, link.fd, link.fd,
                       (struct channel_handlers){on_message, on_closed, on_silence, member});
    member->can_be_cut = link.can_be_cut;
    channel_seal(member->channel, link.seal);
    channel_keep_alive(member->channel, fleet->request.job->lost_timeout);
    fleet->handlers.linked(fleet->handlers.context, agent, link.can_be_cut);
}

static void on_finished(void *context, size_t agent)
{
    struct fleet *fleet = context;
    struct member *member = &fleet->members[agent];
    member->engine_finished = true;
    fleet->finished_count++;
    /* An agent can outlive its keeper, and its last messages may still be unread. */
    if (!member->dismissed && !channel_is_open(member->channel))
        timer_start(member->loss_timer, 0);
}

static void on_warning(void *context, const char *text)
{
    say(context, TONE_WARNING, str_copy(text));
}

struct fleet *fleet_create(const struct engine *engine, struct engine_request request,
                           struct console *console, struct fleet_handlers handlers)
{
    struct fleet *fleet = mem_array(1, sizeof *fleet);
    *fleet = (struct fleet){
        .engine = engine, .request = request, .console = console, .handlers = handlers};
    fleet->request.events = (struct engine_events){on_linked, on_finished, on_warning, fleet};
    fleet->members = mem_array(request.hosts->count, sizeof *fleet->members);
    for (size_t i = 0; i < request.hosts->count; i++) {
        struct member *member = &fleet->members[i];
        member->fleet = fleet;
        member->index = i;
        member->loss_timer = loop_timer(request.loop, on_loss_explained, member);
    }
    return fleet;
}

int fleet_start(struct fleet *fleet, struct error *err)
{
    fleet->engine_state = fleet->engine->start(&fleet->request, err);
    return fleet->engine_state ? 0 : -1;
}

bool fleet_is_idle(const struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->request.hosts->count; i++)
        if (!fleet->members[i].dismissed || !channel_is_open(fleet->members[i].channel))
            return false;
    return true;
}

void fleet_recall(struct fleet *fleet, struct fleet_handlers handlers)
{
    fleet->handlers = handlers;
    for (size_t i = 0; i < fleet->request.hosts->count; i++) {
        fleet->members[i].dismissed = false;
        handlers.linked(handlers.context, i, fleet->members[i].can_be_cut);
    }
}

void fleet_destroy(struct fleet *fleet)
{
    if (!fleet)
        return;
    for (size_t i = 0; i < fleet->request.hosts->count; i++) {
        channel_destroy(fleet->members[i].channel);
        event_release(&fleet->members[i].loss_timer);
        free(fleet->members[i].link_problem);
    }
    if (fleet->engine_state)
        fleet->engine->destroy(fleet->engine_state);
    free(fleet->members);
    free(fleet);
}

void fleet_child_ended(struct fleet *fleet, pid_t pid, int wait_status)
{
    if (fleet->engine_state && fleet->engine->child_ended)
        fleet->engine->child_ended(fleet->engine_state, pid, wait_status);
}

void fleet_send(struct fleet *fleet, size_t agent, const struct message *message)
{
    channel_send(fleet->members[agent].channel, message);
}

void fleet_flush_agent(struct fleet *fleet, size_t agent)
{
    channel_flush(fleet->members[agent].channel);
}

void fleet_flush(struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->request.hosts->count; i++)
        fleet_flush_agent(fleet, i);
}

void fleet_broadcast(struct fleet *fleet, const struct message *message)
{
    for (size_t i = 0; i < fleet->request.hosts->count; i++)
        fleet_send(fleet, i, message);
    fleet_flush(fleet);
}

bool fleet_is_linked(const struct fleet *fleet, size_t agent)
{
    return fleet->members[agent].channel != NULL;
}

void fleet_retire(struct fleet *fleet, size_t agent)
{
    fleet->members[agent].dismissed = true;
    event_del(fleet->members[agent].loss_timer);
}

void fleet_dismiss(struct fleet *fleet, size_t agent)
{
    struct member *member = &fleet->members[agent];
    fleet_retire(fleet, agent);
    channel_close(member->channel);
    if (!member->channel && fleet->engine_state && fleet->engine->cancel)
        fleet->engine->cancel(fleet->engine_state, agent);
}

void fleet_give_up(struct fleet *fleet, size_t agent)
{
    fleet->members[agent].fell_silent = true;
    fleet_dismiss(fleet, agent);
}

bool fleet_fell_silent(const struct fleet *fleet, size_t agent)
{
    return fleet->members[agent].fell_silent;
}

bool fleet_has_finished(const struct fleet *fleet)
{
    return !fleet->engine_state || fleet->finished_count == fleet->request.hosts->count;
}

char *fleet_explain(const struct fleet *fleet, size_t agent)
{
    return fleet->engine->explain(fleet->engine_state, agent);
}
