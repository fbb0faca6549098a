/* What Slurm's queue says of a run. */
#pragma once

#include "engine/slurm/queue.h"
#include "store/stored_run.h"

/* Zeroed, it stands for a run of which Slurm was not asked. */
struct run_jobs {
    bool is_known;       /* the Slurm of the run's own cluster has answered */
    char *problem;       /* why Slurm has not answered, or NULL */
    struct strv waiting; /* as scancel takes them */
    struct strv running;
    bool is_completing;
    bool is_requeued; /* the job of the record waits again */
    char *reason;     /* why the first of the waiting ones waits, or NULL */
    char *last_state; /* of the run's latest job, if that has ended minutes ago; or NULL */
    char *first_id;   /* of the job that was submitted, or NULL */
};

/* One question to Slurm, which serves any number of runs. Zeroed at first. */
struct queue_view {
    bool was_asked;
    char *problem;
    struct slurm_queue queue;
    char *cluster; /* asked only on need */
};

/* Asks Slurm at the first call for a view, and waits for that. */
void run_jobs_find(struct run_jobs *jobs, struct queue_view *view, const char *directory,
                   const struct stored_run *record);
/* The id that sbatch has given, or NULL. The caller frees it. */
char *run_jobs_read_first_id(const char *directory);
bool run_jobs_any(const struct run_jobs *jobs);
void run_jobs_free(struct run_jobs *jobs);
void queue_view_free(struct queue_view *view);
