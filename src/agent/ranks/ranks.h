/* The ranks that one agent is the parent of. Their output and their ends go to the channel. */
#pragma once

#include "agent/fork_server/fork_servers.h"
#include "agent/monitor/host_watch.h"
#include "agent/mpi/pmi_stubs.h"
#include "agent/ranks/signal_routing.h"
#include "agent/ranks/streams.h"
#include "link/channel.h"

struct ranks;

struct ranks *ranks_create(struct channel *channel, struct fork_servers *servers,
                           struct hook_server *hook_server, void (*spools_emptied)(void *context),
                           void *context);
void ranks_destroy(struct ranks *ranks);

/* A rank that cannot start is reported as ended. Takes over `start` and `pmi`. */
void ranks_start(struct ranks *ranks, const struct exec_env *exec_env, struct start *start,
                 struct pmi_fds pmi);
/* Starts a fork server for such a rank, but not the rank. Takes over `start`. */
void ranks_preload(struct ranks *ranks, const struct exec_env *exec_env, struct start *start);
/* These mark the living ranks, so that their ends are not taken for failures of their own. */
void ranks_note_asked(struct ranks *ranks);
void ranks_note_forced(struct ranks *ranks);

void ranks_grant(struct ranks *ranks, const struct credit *credit);
void ranks_input(struct ranks *ranks, struct bytes bytes);
void ranks_reclaim_input(const struct ranks *ranks);
void ranks_debugger_input(const struct ranks *ranks, const struct debugger_input *input);
/* Once the controller is gone, all output goes to `divert`. A rank that is saving a checkpoint then
 * does not block on a print. */
void ranks_divert_output(struct ranks *ranks, output_fn *divert, void *context);
/* Sends what is left in the pipes, and closes them. */
void ranks_close_streams(struct ranks *ranks);

/* While the controller is away, output that has no credit waits on disk. */
void ranks_allow_spooling(struct ranks *ranks, bool may_spool);
bool ranks_have_spooled_output(const struct ranks *ranks);
void ranks_cut_spools(struct ranks *ranks);

bool ranks_include(const struct ranks *ranks, pid_t pid);
/* Adds each living rank and its process. For a rank that waits to be forked, the process is its
 * fork server. */
void ranks_list_visible(const struct ranks *ranks, struct numbers *numbers, struct pids *pids);
/* The rank must be one of these. The hook is borrowed until ranks_destroy. */
struct rank_hook *ranks_hook(const struct ranks *ranks, uint32_t number);
/* These two cover every rank given to ranks_start, in that order, even one that has ended. */
size_t ranks_count(const struct ranks *ranks);
struct rank_hook *ranks_hook_at(const struct ranks *ranks, size_t index);
/* When a rank last showed a step or entered a collective, or 0. */
millis ranks_last_progress(const struct ranks *ranks);
bool ranks_report_collectives(const struct ranks *ranks);
size_t ranks_alive(const struct ranks *ranks);
bool ranks_all_succeeded(const struct ranks *ranks);
/* Ranks that still wait to be forked get the signal once they are there. */
void ranks_keep_user_signal(struct ranks *ranks, int number);
void ranks_list_alive(const struct ranks *ranks, struct pids *pids);
