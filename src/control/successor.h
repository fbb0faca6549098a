/* The next Slurm job of a run with --until-done. It is queued while its predecessor runs, so that
 * the run survives the loss of the first node. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* The submitter's sbatch command and variables are among the batch job's facts, under
 * these names. */
#define SUCCESSOR_REQUEST_FACT "request"
#define SUCCESSOR_VARIABLE_FACT "variable"

/* Adds the variables with which the submitter has called Slurm. */
void successor_add_variables(struct strv *env);
/* Returns the job's id, which the caller frees, or NULL with the error set. The job excludes the
 * `avoided` hosts. If Slurm could not meet that request, the oldest entries are dropped until it
 * can. */
char *successor_queue(const char *script, const char *predecessor, const struct strv *avoided,
                      struct error *err);
