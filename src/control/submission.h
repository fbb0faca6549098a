/* Queues a job with sbatch. The batch script runs the same command line with "rankrun run". */
#pragma once

#include "job/job.h"

struct submission {
    char *job_id; /* Slurm's */
    char *run_id;
    char *run_directory;
};

/* `words` are those after "submit". The submission is to be freed even after a failure. */
int submission_make(struct submission *submission, const struct job *job, const struct strv *words,
                    struct error *err);
void submission_free(struct submission *submission);
