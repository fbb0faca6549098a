/* Asks Slurm why a job is ending. While the job's processes are there, its state is only
 * COMPLETING. */
#pragma once

#include "base/strv.h"

#include <stdint.h>

struct slurm_job_state {
    bool is_known;
    bool is_running;
    bool was_preempted;
    bool has_timed_out;
    bool has_lost_node;
    bool may_requeue;
    uint64_t restarts;
    struct strv dead_nodes; /* among the job's; the caller frees the list */
};

/* Reads the answer of "scontrol -o show job". */
bool slurm_job_is_being_ended(const char *answer, const char *job_id);

/* These calls wait. The list may be NULL. */
void slurm_list_dead_nodes(const struct strv *env, const char *node_list, struct strv *nodes);
struct slurm_job_state slurm_job_state_read(const struct strv *env, const char *job_id);
