/* Makes a job of a config. */
#pragma once

#include "job/config/config.h"
#include "job/job.h"

/* `job` must be fresh from job_init, and have its run id. `operands` are the command line's words
 * after the options. The config must outlive the job. `flags` may be NULL. */
int compose_job(const struct job_config *config, const struct strv *operands, bool follow_dashes,
                struct job *job, struct command_flags *flags, struct error *err);
