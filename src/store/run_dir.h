/* Chooses and holds the run directory. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

#define RUN_FILE "run.json"
/* Where the record goes once the job has written a run.json of its own. */
#define RUN_FILE_ASIDE "run.rankrun.json"
/* The names of rankrun's working files in a run directory start with this. */
#define RUN_DIR_OWN_PREFIX ".rankrun-"
/* The batch script. Slurm shows its path, by which the run's jobs are known. */
#define RUN_DIR_SCRIPT RUN_DIR_OWN_PREFIX "batch-script"
/* Holds the id of the first job. The submitter cannot add that to the record, which the job may be
 * writing. */
#define RUN_DIR_JOB_ID RUN_DIR_OWN_PREFIX "job-id"
/* Once "rankrun stop" has made this file, no job of the run starts a rank or a successor. */
#define RUN_DIR_STOP RUN_DIR_OWN_PREFIX "stop"
#define RUN_DIR_SNAPSHOT RUN_DIR_OWN_PREFIX "snapshot"
/* A snapshot gives this time to all that it has copied, so that prune can tell what the job has
 * written there. */
enum { RUN_DIR_SNAPSHOT_TIME = 1000000000 };
#define RUN_DIR_CODE RUN_DIR_OWN_PREFIX "code"
/* In a record the plan comes last, after this text. */
#define RUN_FILE_PLAN_SIGN ", \"plan\": "
/* rankrun's own messages, after --detach or in a submitted job. */
#define RUN_DIR_OWN_LOG "rankrun.log"
#define RUN_EVENTS_FILE "events.jsonl"
/* Where the events go if the directory has a file of that name which is not rankrun's. */
#define RUN_EVENTS_FILE_ASIDE "events.rankrun.jsonl"
/* In this directory, each role has a directory for its logs. */
#define RUN_DIR_ROLES "roles"

struct run_dir {
    char *path;  /* NULL if there is none */
    int lock_fd; /* locked for as long as the controller lives */
};

/* The time in UTC, then a random part. The caller frees the id. */
char *run_id_create(void);
/* The run's place in the state directory, or NULL without XDG_STATE_HOME and HOME. The caller frees
 * it. */
char *run_dir_usual_place(const char *run_id);
/* `wanted` is --run-dir, or NULL for a new directory in the usual place. A directory is refused if
 * it holds a run, or another file that a run would write to. */
int run_dir_open(struct run_dir *directory, const char *wanted, const char *run_id,
                 struct error *err);
/* For a run that goes on in its own directory. */
int run_dir_reopen(struct run_dir *directory, const char *path, struct error *err);
void run_dir_close(struct run_dir *directory);
/* Where the directory's record is. The caller frees it. */
char *run_dir_record_path(const char *directory);
char *run_dir_events_path(const char *directory);
/* Whether something is at that path which is not a record as rankrun writes it. */
bool run_dir_is_foreign_record(const char *path);
/* Whether a file of events is the user's own, and not rankrun's. */
bool run_dir_is_foreign_events(const char *path);
/* Whether the name is rank-N.log. */
bool run_dir_is_rank_log(const char *name);
/* The name of an agent's mark file (agent/ranks/grace_logs.h), without the ending. `rank` counts
 * through all roles. The caller frees the name. */
char *run_dir_name_mark(uint32_t attempt, uint32_t rank);
/* Links to the directory from the usual place. Returns whether ps will find the run. */
bool run_dir_register(const struct run_dir *directory, const char *run_id);
void run_dir_unregister(const char *run_id);
/* Whether a controller on this machine holds the directory's lock. */
bool run_dir_is_held(const char *path);

/* The script of "rankrun submit" gives the run its id with this. */
#define SUBMITTED_VARIABLE "RANKRUN_SUBMITTED"

/* The id and the directory of the run that a submission starts. Each task of an array gets its own.
 * For any other run, the id is NULL and the directory is a copy of `run_dir`. The caller frees
 * both. */
char *run_id_of_submission(void);
char *run_dir_of_submission(const char *run_dir);
