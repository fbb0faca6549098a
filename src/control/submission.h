/* Queues a job with sbatch. The batch script runs the same command line with "rankrun run", or
 * "rankrun bench". */
#pragma once

#include "job/job.h"

struct submission {
    char *job_id;       /* Slurm's */
    const char *run_id; /* the job's */
    char *run_directory;
};

/* `words` are those after "submit", and may be changed. The submission is to be freed even after a
 * failure. */
int submission_make(struct submission *submission, const struct job *job, struct strv *words,
                    struct error *err);
void submission_free(struct submission *submission);

/* For the run that a submission starts, these give each task of an array, and each start after a
 * requeue, an id and a directory of its own. Any other run gets no id, and the directory as it is.
 * The caller frees them. */
char *submission_run_id(void);
char *submission_place(const char *run_dir);
