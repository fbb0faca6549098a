/* Recognises slurmstepd among this machine's processes. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether this is the daemon through which Slurm signals a job's processes. */
bool process_is_slurms(pid_t pid);
/* Whether the nearest Slurm step above this process is a batch script. */
bool process_is_in_batch_step(void);
