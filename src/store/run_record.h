/* run.json: what a run was and how it ended. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"
#include "output/exit_report.h"

#include <time.h>

struct run_record {
    const char *run_id;
    char *job_digest;
    const char *controller_host;
    const char *directory;  /* may be NULL */
    const char *allocation; /* likewise */
    char *command;          /* with secrets masked */
    uint32_t world_size;    /* 0 until there is a plan */
    json_t *history;        /* why the latest attempts failed, or NULL */
    struct timespec started;
    struct timespec ended;
    uint32_t attempts;
    bool is_queued;
    json_t *details; /* further keys: the name, the command line, git, slurm and their like */
    size_t lost_log_bytes;
    struct buffer plan;               /* as JSON; empty until there is one */
    const struct exit_report *report; /* NULL until the run has ended */
};

/* Adds an attempt that the run has gone on from. */
void run_record_add_history(struct run_record *record, const struct exit_report *report,
                            const char *message);
void run_record_free(struct run_record *record);
/* One line. The caller frees it. */
char *run_record_json(const struct run_record *record);

const char *run_record_status(const struct run_record *record);
/* The keys that every line of events.jsonl begins with. */
json_t *run_record_event(const char *run_id, const char *name, uint32_t attempt);
/* The time, as records have it. */
json_t *run_record_time_now(void);
json_t *run_record_time_at(millis time);
/* A straggler's lag, rounded to a tenth of a millisecond. */
json_t *run_record_lag(double milliseconds);
