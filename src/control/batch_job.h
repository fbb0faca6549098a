/* Carries a submitted job from "rankrun submit" to the rankrun that its batch script starts.
 *
 * Any word of a job may be a secret. Slurm shows a batch script and sbatch's arguments to others,
 * and the first node may see no file of the submitter. So the job travels in the environment, which
 * Slurm stores privately and gives back after a requeue. */
#pragma once

#include "job/job.h"

/* What follows "submit" in the batch script. */
#define BATCH_JOB_FLAG "--batch-job"
/* The directory under which the job file and the profile are pinned. */
#define BATCH_JOB_FILES "(submitted)"

/* NAME=VALUE entries, which the submitter may add to and the batch job finds again. */
struct strv *batch_job_facts(void);
/* The variables in which the job has come, for a successor to get too. */
const struct strv *batch_job_pieces(void);
/* Whether this process is the batch job's. */
bool batch_job_has_started(void);

/* Adds the words, the facts and the pinned files to sbatch's environment. */
int batch_job_pack(const struct job *job, const struct strv *words, const char *run_directory,
                   struct strv *env, struct error *err);
/* Takes the packed job out of this process's environment, and enters the submitter's directory.
 * `words` gets the verb, and then the command line. */
int batch_job_start(struct strv *words, struct error *err);
