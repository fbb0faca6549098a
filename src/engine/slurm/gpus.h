/* Gets the one task that we run on a node all the GPUs that the job has there.
 *
 * A step inherits the job's request. If that was per task or for the whole job, our step would get
 * one GPU a node, or be refused, and those that came unasked with --exclusive it does not get at
 * all. So it must name what the job holds. Slurm takes --gpus-per-node only up to the least that
 * any node has; a node with more needs a step of its own. */
#pragma once

#include "job/hosts.h"

/* Sets the hosts' `gpu_request`, asking scontrol. Its failure counts only if a variable tells of
 * GPUs. */
int gpus_inquire(const struct strv *env, struct hosts *hosts, struct error *err);
/* The same, from what "scontrol -d show job" printed. */
void gpus_read_job(const char *description, const char *job_id, struct hosts *hosts);
bool gpus_need_own_step(const struct host *host);
