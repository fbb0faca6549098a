/* Stands between the first host's controller and a joined host's agent, for one launch. The agent
 * runs this host's own command line, and its ranks' output is shown here too. */
#pragma once

#include "control/peer/local_echo.h"
#include "engine/engine.h"

struct agent_proxy;

/* Takes over the link. The others are borrowed. */
struct agent_proxy *agent_proxy_create(const struct job *job, const struct strv *env,
                                       const struct host_config *own, struct local_echo *echo,
                                       struct agent_link link);
void agent_proxy_destroy(struct agent_proxy *proxy);
/* Once the local echo has room again. */
void agent_proxy_resume(struct agent_proxy *proxy);
/* Asks the controller to treat the signal as its own. False if it cannot be asked. */
bool agent_proxy_pass_signal(struct agent_proxy *proxy, int number);
/* The same for "rankrun stop". */
bool agent_proxy_pass_stop_request(struct agent_proxy *proxy);
/* Has the controller end the attempt, as this host is to take part in no other. */
void agent_proxy_leave(struct agent_proxy *proxy, const char *reason);
/* The agent then stops its ranks, and exits. */
void agent_proxy_close(struct agent_proxy *proxy);
/* Around Ctrl-Z, so that neither side takes the silence for a loss. */
void agent_proxy_announce_pause(struct agent_proxy *proxy, bool begins);
bool agent_proxy_has_agent(const struct agent_proxy *proxy);
bool agent_proxy_fell_silent(const struct agent_proxy *proxy);
