/* Gives each rank of a job with --preload to a fork server that suits the rank, and starts servers
 * as they are needed. The servers last across attempts. */
#pragma once

#include "agent/ranks/spawn_request.h"
#include "link/channel.h"

struct fork_servers;

struct fork_servers *fork_servers_create(struct channel *channel);
/* Waits a moment for the servers to exit, as a container's runtime has files to remove. */
void fork_servers_destroy(struct fork_servers *servers);
/* The request is borrowed until it is settled, which may be at once. */
void fork_servers_take(struct fork_servers *servers, struct spawn_request *request);
/* Forgets all requests, and dismisses the servers that are of no use for another attempt. */
void fork_servers_cancel(struct fork_servers *servers);
/* The process of the server that an unsettled request waits for, or 0. */
pid_t fork_servers_stand_in(const struct fork_servers *servers,
                            const struct spawn_request *request);
bool fork_servers_includes(const struct fork_servers *servers, pid_t pid);
