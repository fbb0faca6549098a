/* The Slurm, PBS or LSF allocation that rankrun runs in, as its variables describe it. */
#pragma once

#include "job/hosts.h"

enum scheduler { SCHEDULER_NONE, SCHEDULER_SLURM, SCHEDULER_PBS, SCHEDULER_LSF };

struct allocation {
    enum scheduler scheduler;
    char *name; /* "Slurm job 12" */
    /* The hosts have slots only if the job asked for tasks, and a host has several. */
    struct hosts hosts;
};

enum scheduler allocation_scheduler(const struct strv *env);
/* The allocation is to be freed even after a failure. */
int allocation_read(const struct strv *env, struct allocation *allocation, struct error *err);
void allocation_free(struct allocation *allocation);

/* If rankrun is a task of a Slurm step, the number of tasks in that step; else 0. The result is 0
 * in a batch script, whose step variables are stale. The result is also 0 in the shell of "srun
 * --pty", which stands for the whole allocation. */
uint32_t allocation_step_tasks(const struct strv *env, bool in_batch_step, bool has_terminal);
/* Fails if a launcher has started this rankrun as one of several tasks. */
int allocation_check_alone(const struct strv *env, uint32_t step_tasks, struct error *err);
