/* Watches the host while ranks run: the progress file, the OOM killer, and launchers that the ranks
 * start. */
#pragma once

#include "agent/host/exec_env.h"
#include "link/channel.h"

struct host_watch;

struct host_watch *host_watch_create(struct channel *channel, const struct exec_env *exec_env);
void host_watch_destroy(struct host_watch *host_watch);
/* Fills in the evidence for an OOM kill, if the rank died of SIGKILL and the kernel counts such a
 * kill. */
void host_watch_explain_end(const struct host_watch *host_watch, struct ended *ended);
