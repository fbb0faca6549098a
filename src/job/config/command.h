/* Makes a job's command of the file's command and args, and of the command line's words. */
#pragma once

#include "job/job.h"

/* The job's `view` and options must be filled in already. */
int command_compose(struct job *job, const struct strv *operands, bool follow_dashes,
                    struct error *err);
