/* The variables that srun would have given the ranks, had it started them itself. */
#pragma once

#include "plan/plan.h"

/* Those that are the same for every rank. */
void slurm_env_add_shared(const struct plan *plan, struct strv *env);
