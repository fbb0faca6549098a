/* Finds habits of the shell and of sbatch in a job's command, before the job waits in a queue. */
#pragma once

#include "job/job.h"

/* Refuses a variable's assignment in the place of the program. */
int program_check(const struct job *job, struct error *err);
/* For a job that is to be queued. Refuses a sure mistake, and warns of a likely one. */
int program_check_submission(const struct job *job, struct error *err);
bool program_is_here(const char *name);
