/* What a job asks of salloc or sbatch. */
#pragma once

#include "job/job.h"

/* Either is 0 if it is left to Slurm. */
struct request_shape {
    uint32_t nodes;
    uint32_t per_node;
};

struct request_shape request_shape_of(const struct job *job);
/* How many devices a node must have for a --devices list to name them. */
size_t request_count_devices(const char *list);
/* Adds the flags for the job's size, hosts and time, and then --slurm-arg. */
int request_add_flags(const struct job *job, bool is_batch, struct strv *argv, struct error *err);
/* In an allocation that was obtained so, when rankrun itself must stop the ranks. NEVER if there is
 * no limit, or Slurm will give warning. */
millis request_own_time_limit(const struct job *job, bool is_batch);
