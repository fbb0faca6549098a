/* Finds and reads a job's file and its site profile. */
#pragma once

#include "job/config/config.h"
#include "job/job.h"

/* A submitted job reads these copies in its run directory, followed by the layer's number. */
#define FILES_COPY_PREFIX ".rankrun-submitted-file"

/* Reads the job file and the site profile that the flags name, and then adds each --set. `copies`
 * is the run directory of a submitted job, or NULL. */
int files_load(struct job_config *config, const struct job *flags, const char *copies,
               struct error *err);
