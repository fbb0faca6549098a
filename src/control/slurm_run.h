/* A run's place in Slurm, over any number of allocations: which record this start continues, and
 * what becomes of the run afterwards.
 *
 * These calls wait for Slurm, so they come before and after the run's loop. */
#pragma once

#include "job/job.h"
#include "store/stored_run.h"
#include "supervise/continuation.h"

/* Other files only read these fields. */
struct slurm_run {
    const struct job *job;
    struct strv env;            /* with which Slurm is asked */
    const char *job_id;         /* NULL outside a batch job */
    char *directory;            /* of a run that is submitted or continued; else NULL */
    struct stored_run *earlier; /* the record that is continued, with its plan; or NULL */
    json_t *state;              /* the record's "slurm"; NULL outside Slurm */
    char *successor;            /* the next Slurm job's id, or NULL */
    bool is_concluded;
    bool is_given_up;
};

/* In a user's own batch script after a requeue, the id that the same command line had before; else
 * NULL. The caller frees it. */
char *slurm_run_find_requeued(const struct strv *typed_words);

/* Returns 1 if the ranks are to be started, 0 if the run is over, or -1 with the error set.
 * slurm_run_finish follows in any case. */
int slurm_run_begin(struct slurm_run *run, const struct job *job, struct error *err);
/* `env` describes the allocation, if there is one. */
void slurm_run_note_allocation(struct slurm_run *run, const struct strv *env, bool is_own);
/* On a job's node the run's end must wait for slurm_run_decide. */
bool slurm_run_is_in_job(const struct slurm_run *run);

struct slurm_run_end {
    struct outcome outcome;
    const char *host;       /* of the cause, or NULL */
    bool has_fallen_silent; /* that host */
    bool was_warned;
    uint32_t attempts;            /* in all allocations */
    const struct strv *bad_hosts; /* that the run remembers */
    bool is_by_bad_host;          /* an unhealthy host has ended the last attempt */
};

/* Cancels or arranges what comes next. Returns NULL if the ranks' outcome is the run's. Otherwise
 * returns why the allocation has ended; slurm_run_finish may then still give the run up. The caller
 * frees it. */
char *slurm_run_decide(struct slurm_run *run, struct slurm_run_end end);
/* Follows the record's last write, and frees the run. If there was no record yet, `problem` says
 * why nothing started. */
void slurm_run_finish(struct slurm_run *run, int status, const char *problem);
