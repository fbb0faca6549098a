/* rankrun -f JOB --help */
#pragma once

#include "job/recipe/recipe.h"

/* Returns the exit status. */
int job_help_print(const struct recipe *recipe);
