/* Reads run.json, as any release has written it. run_record.h and record_update.h write the
 * file. */
#pragma once

#include "base/duration.h"
#include "base/error.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

enum stored_status {
    STORED_UNKNOWN,
    STORED_QUEUED,
    STORED_RUNNING,
    STORED_SUCCEEDED,
    STORED_FAILED,
    STORED_STOPPED
};

struct stored_rank {
    uint32_t number; /* within its role */
    uint32_t local_rank;
    const char *role;
    const char *host;
};

struct stored_failure {
    uint32_t attempt;
    const char *message;
};

/* The texts are borrowed from `json`, and are "" where the record has none. */
struct stored_run {
    json_t *json; /* for ps --json, which passes the record on */
    const char *run_id;
    enum stored_status status;
    const char *status_word;
    int exit_code; /* -1 until the run has ended */
    uint32_t attempts;
    uint32_t world_size;
    uint32_t largest_world_size; /* 0 unless the run was resized */
    const char *started_text;    /* sorts by time */
    time_t started;
    time_t ended; /* 0 until then */
    const char *command;
    const char *job_digest;
    const char *name;
    /* NULL unless the run has had a Slurm job, or waits for one. docs/output.md has the keys. */
    json_t *slurm;
    const char *cause;
    const char *controller_host;
    pid_t controller_pid;
    uint64_t lost_log_bytes;
    struct stored_failure *failures; /* of the latest attempts before the last */
    size_t failure_count;

    /* Only where the plan is asked for: */
    const json_t *plan; /* as "rankrun plan --json" prints it; NULL if the record has none */
    const char *engine;
    struct stored_rank *ranks; /* without a plan, these have only their numbers */
    size_t rank_count;
};

/* The plan is read only on request, because it may be a thousand times as large as the rest.
 * Returns NULL with the error set, also for a format that is newer than ours. */
struct stored_run *stored_run_load(const char *directory, bool with_plan, struct error *err);
bool stored_run_has_ended(const struct stored_run *run);
void stored_run_destroy(struct stored_run *run);
/* Parses one of rankrun's JSON files, and checks its format. Returns NULL with the error set. */
json_t *stored_json_parse(const char *path, const char *text, struct error *err);
/* Reads a time of a record or of an event, as milliseconds since 1970; 0 if it is none. */
millis stored_run_read_time(const char *text);
