/* The agent's side of its host's PMI stubs. The agent reports each stub's arrival to the
 * controller. */
#pragma once

#include "agent/host/exec_env.h"
#include "base/socket.h"
#include "link/channel.h"

struct pmi_stubs;

struct pmi_stubs *pmi_stubs_create(struct channel *channel);
void pmi_stubs_destroy(struct pmi_stubs *stubs);
int pmi_stubs_await(struct pmi_stubs *stubs, const char *socket_dir, struct error *err);
/* The launcher's own variables are not PMI's, though the launcher may forward them. Takes over the
 * list. */
void pmi_stubs_note_launcher_env(struct pmi_stubs *stubs, struct strv *env);

struct pmi_fds {
    int items[SOCKET_MOST_FDS];
    size_t count;
};

/* Adds the rank's PMI variables and descriptors, if it has any, to `start`. The caller closes the
 * descriptors. */
struct pmi_fds pmi_stubs_take_fds(struct pmi_stubs *stubs, const struct exec_env *exec_env,
                                  struct start *start);
/* Some rank has exited with 0. Sends MSG_STRANDED if this host's ranks go on using MPI. */
void pmi_stubs_watch_for_stranded(struct pmi_stubs *stubs, enum departure departure);
/* Lets the PMI stub of a rank that has exited with 0 exit too. `rank` may be EVERY_RANK. */
void pmi_stubs_release(struct pmi_stubs *stubs, uint32_t rank);
