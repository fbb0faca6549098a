/* Gives the agent's task on a node all the GPUs that the job has requested there.
 *
 * A step inherits the job's request. If that was per task or for the whole job, our step would get
 * one GPU a node, or be refused, and the step gets no GPU that came unasked with --exclusive. So
 * the step must name the GPUs that the job holds. Slurm takes --gpus-per-node only up to the least
 * that any node has; a node with more needs a step of its own. */
#pragma once

#include "engine/engine.h"
#include "job/hosts.h"

/* Asks scontrol, and fills in each host's GPUs. A failure of scontrol is an error only if one of
 * Slurm's variables shows that the job has GPUs. */
int gpus_inquire(const struct strv *env, const struct gpu_needs *needs, struct hosts *hosts,
                 struct error *err);
/* The same, from what "scontrol -d show job" printed. */
void gpus_read_job(const char *description, const char *job_id, uint32_t needed,
                   struct hosts *hosts);
bool gpus_need_own_step(const struct host *host);
/* Whether a job's GPUs on a node lie on more sockets than its cores do. `share` is the job's line
 * "Nodes=...", and `node` what "scontrol show node" printed. */
bool gpus_span_more_sockets(const char *share, const char *node);
