/* Looks at a job's first node before the job is queued. Slurm makes the job's output file in the
 * submitter's directory. On a node that lacks the directory, the job dies without a word. */
#pragma once

#include "job/job.h"

/* The first of the job's named nodes in Slurm's order, or else a node of its partition. NULL if
 * Slurm does not say, or if a --slurm-arg affects the choice. The caller frees it. */
char *first_node_guess(const struct job *job, const struct strv *slurm_env);
/* Fails only if the node says by ssh that it lacks the current directory. */
int first_node_check_directory(const struct job *job, const struct strv *slurm_env,
                               struct error *err);

/* Whether a node is known to see another file system at that path than this machine does. The path
 * need not exist yet. */
bool first_node_cannot_see(const struct job *job, const struct strv *slurm_env, const char *path);
