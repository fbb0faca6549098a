/* Calls sbatch. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

struct sbatch_result {
    char *job_id;       /* NULL after a failure; the caller frees it */
    bool may_be_queued; /* after a failure: Slurm did not answer, and may have the job */
};

/* `argv` lacks only the script. */
struct sbatch_result sbatch_submit(const struct strv *argv, const struct strv *env,
                                   const char *script, struct error *err);
