/* The agents of one launch: their engine, their links, and noticing when one is lost. */
#pragma once

#include "engine/engine.h"
#include "link/message.h"
#include "record/console.h"

struct fleet_handlers {
    void (*linked)(void *context, size_t agent, bool can_be_cut);
    void (*received)(void *context, size_t agent, struct message *message);
    /* Once, and never after fleet_dismiss or fleet_retire. */
    void (*lost)(void *context, size_t agent, const char *reason);
    void *context;
};

struct fleet;

/* The request's events are the fleet's to fill in. Without a console, its news goes to stderr. */
struct fleet *fleet_create(const struct engine *engine, struct engine_request request,
                           struct console *console, struct fleet_handlers handlers);
int fleet_start(struct fleet *fleet, struct error *err);
/* Whether every agent is retired and still linked. */
bool fleet_is_idle(const struct fleet *fleet);
/* Puts an idle fleet to work for another launch on the same hosts, as if it had just linked. */
void fleet_recall(struct fleet *fleet, struct fleet_handlers handlers);
void fleet_destroy(struct fleet *fleet);
void fleet_child_ended(struct fleet *fleet, pid_t pid, int wait_status);

/* Messages to an agent that has no link are dropped. */
void fleet_send(struct fleet *fleet, size_t agent, const struct message *message);
/* Writes what was sent without waiting for the loop's next turn. A broadcast does so itself. */
void fleet_flush(struct fleet *fleet);
void fleet_flush_agent(struct fleet *fleet, size_t agent);
void fleet_broadcast(struct fleet *fleet, const struct message *message);
bool fleet_is_linked(const struct fleet *fleet, size_t agent);
/* Whether it was given up while its link was open, so that its ranks may be running still. */
bool fleet_fell_silent(const struct fleet *fleet, size_t agent);
void fleet_give_up(struct fleet *fleet, size_t agent);
/* Closes the link, which makes the agent exit, or gives up on starting it. */
void fleet_dismiss(struct fleet *fleet, size_t agent);
/* The agent stays for now, but its loss is no longer news. */
void fleet_retire(struct fleet *fleet, size_t agent);
/* Whether every process of the engine has ended. */
bool fleet_has_finished(const struct fleet *fleet);

/* What is known of a late agent, or NULL. The caller frees it. */
char *fleet_explain(const struct fleet *fleet, size_t agent);
