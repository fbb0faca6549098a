/* What a job asks of salloc or sbatch. */
#pragma once

#include "job/job.h"

/* Adds the flags for the job's size, hosts and time, and then --slurm-arg. */
int request_add_flags(const struct job *job, bool is_batch, struct strv *argv, struct error *err);
/* In an allocation that was obtained so, when rankrun itself must stop the ranks. NEVER if there is
 * no limit, or Slurm will give warning. */
millis request_own_time_limit(const struct job *job, bool is_batch);
