/* Makes a job of a recipe. */
#pragma once

#include "job/job.h"
#include "job/recipe/recipe.h"

/* `job` is as job_init has left it, and has its id. `operands` are the command line's words after
 * its options. The recipe must outlive the job. */
int compose_job(const struct recipe *recipe, const struct strv *operands, bool follow_dashes,
                struct job *job, struct error *err);
