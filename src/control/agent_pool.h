/* The agents of one run or command: their engines, their links, and noticing when one is lost.
 *
 * One call of an engine starts several agents, and those leave the pool together. A launch or a
 * remote_exec works with a group of agents. An agent is retired once its loss no longer matters,
 * and idle while it stays in the pool without a group. */
#pragma once

#include "base/interrupts.h"
#include "engine/engine.h"
#include "link/message.h"

struct agent_pool;

/* The pool listens for interrupts, and passes each on to its owner. Around Ctrl-Z it tells the
 * agents that the controller's silence means nothing. */
struct agent_pool *agent_pool_create(interrupt_fn *handler, void *context);
/* Release the groups first. This call waits for launchers to end, so it is not for callbacks. */
void agent_pool_destroy(struct agent_pool *pool);
/* To every agent that is in a group. */
void agent_pool_broadcast(struct agent_pool *pool, const struct message *message);
void agent_pool_dismiss_idle(struct agent_pool *pool);
/* Dismisses only the idle agents that cannot be used again unless every host of their engine call
 * is. */
void agent_pool_dismiss_inseparable(struct agent_pool *pool);
/* Whether nothing is left of the agents that were released or dismissed. */
bool agent_pool_is_clear(const struct agent_pool *pool);

/* `agent` is the agent's place in its group. */
struct agent_handlers {
    void (*linked)(void *context, size_t agent, bool can_be_cut);
    void (*received)(void *context, size_t agent, struct message *message);
    /* Once, and never after agent_dismiss or agent_ignore_loss. */
    void (*lost)(void *context, size_t agent, const char *reason, bool fell_silent);
    void *context;
    bool takes_idle_agents; /* as a launch does; a check of hosts leaves them to the next launch */
};

struct agent_group;

struct agent_group *agent_group_create(struct agent_pool *pool, struct agent_handlers handlers);
/* Adds an agent for each of the request's hosts, at any time. An idle agent of the same job
 * and host is taken where the pool has one. The pool copies the list of hosts, and fills in the
 * events. */
int agent_group_add(struct agent_group *group, const struct engine *engine,
                    struct engine_request request, struct error *err);
/* Frees the group, which may be NULL. Its agents stay in the pool if `may_idle` and the group
 * can idle. Otherwise their engines are ended. */
void agent_group_release(struct agent_group *group, bool may_idle);
/* Whether every agent is retired, and those that are still linked could serve again. */
bool agent_group_can_idle(const struct agent_group *group);
/* Whether every process of the engines has ended. */
bool agent_group_has_finished(const struct agent_group *group);
/* Writes what was sent without waiting for the loop's next turn. A broadcast does so itself. */
void agent_group_flush(struct agent_group *group);
void agent_group_broadcast(struct agent_group *group, const struct message *message);

/* A message to an agent that has no link is dropped. */
void agent_send(struct agent_group *group, size_t agent, const struct message *message);
void agent_flush(struct agent_group *group, size_t agent);
bool agent_is_linked(const struct agent_group *group, size_t agent);
/* No other agent of the pool has, or has had, the same id. */
uint64_t agent_id(const struct agent_group *group, size_t agent);
/* Closes the link, which makes the agent exit, or gives up on starting the agent. */
void agent_dismiss(struct agent_group *group, size_t agent);
/* Retires the agent: it stays for now, but the group is not told of its loss. */
void agent_ignore_loss(struct agent_group *group, size_t agent);
/* What the engine knows of an agent that is late or gone, or NULL. The caller frees it. */
char *agent_explain(const struct agent_group *group, size_t agent);
