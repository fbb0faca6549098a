/* Takes the ssh shims' commands to the agents, and the results back. */
#pragma once

#include "control/agent_pool.h"

struct shim_server;

/* `host_names` are what the launcher calls the agents' hosts, and are borrowed. Returns NULL with
 * the error set. */
struct shim_server *shim_server_create(struct agent_group *agents, const char *socket_dir,
                                       const struct strv *host_names, struct error *err);
void shim_server_destroy(struct shim_server *shim_server);
/* For when no more ssh shims are expected. */
void shim_server_stop_listening(struct shim_server *shim_server);
void shim_server_note_done(struct shim_server *shim_server, const struct shim_command_done *done);
