/* Finds the user's runs, and tells which are really alive. */
#pragma once

#include "base/duration.h"
#include "base/error.h"
#include "base/json.h"
#include "runs/slurm_jobs.h"
#include "store/control_files.h"
#include "store/stored_run.h"

#define STATUS_QUEUED "queued"
#define STATUS_DEAD "dead"
#define STATUS_SILENT "silent"

struct known_run {
    char *directory;
    struct stored_run *record; /* without its plan */
    /* The record's status, corrected by the lock and by Slurm. A run that is recorded as running
     * may be dead, or silent if its controller is on another host. */
    const char *status;
    const char *host; /* of its controller; borrowed from the record */
    pid_t pid;
    bool is_known_by_asking; /* the controller is known to live, though not by its lock */
    struct run_jobs jobs;    /* Slurm's last answer; emptied when the record's state changes */
};

struct known_runs {
    struct known_run *items; /* the oldest first */
    size_t count;
};

/* Lists the runs that are in the state directory, or are linked from there. */
void registry_list(struct known_runs *runs);
/* Finds the one run that the operands name: by its directory, its id or either end of that, its
 * name, or its Slurm job's id. No operand means the latest run. With `must_be_sure`, no operand
 * means the only live run, or else the latest run if that is dead. The caller frees `runs` in any
 * case. */
int registry_find(const struct strv *operands, bool must_be_sure, struct known_runs *runs,
                  struct error *err);
void registry_free(struct known_runs *runs);

/* Whether the run's controller is at work. */
bool registry_is_running(const struct known_run *run);
/* Whether the run is running, or has a Slurm job that may still start a controller. */
bool registry_is_live(const struct known_run *run);
/* Whether the run's record has an end. */
bool registry_has_ended(const struct known_run *run);
/* Reads its record again. Only with `may_ask` are Slurm and a run on another host asked whether the
 * run lives. */
void registry_refresh(struct known_run *run, bool may_ask);
/* Puts a question to a live run, and waits a while for its answer. */
void registry_exchange(struct known_run *run, struct control_request *request, millis patience);
/* The same for a caller that wants only the answer, or NULL. `body` may be NULL. */
json_t *registry_ask(struct known_run *run, const char *question, const char *body,
                     millis patience);
/* What the record says of the end, or else what Slurm does. The caller frees it. */
char *registry_explain_end(const struct known_run *run);
/* How long ago a time of the record was. */
millis registry_age(time_t then);
