/* Follows a run's events, keeps run.json and events.jsonl up to date, and runs --on-event. Files
 * are written in the background, so that a hung file server holds up no heartbeat. */
#pragma once

#include "store/run_record.h"
#include "store/stored_run.h"

struct recorder;

/* The pointers are borrowed, and may be NULL. */
struct recorder_request {
    const char *directory;
    const char *allocation;
    const struct stored_run *earlier; /* with its plan: the record that this one continues */
    uint32_t earlier_attempts;        /* which may be more than that record has */
    json_t *slurm;
    void (*describe)(void *context, json_t *details); /* called before each save */
    void *context;
    bool tells_of_events; /* runs --on-event; call recorder_await_command at the end */
    bool is_queued;
    /* The run may go on in another allocation. So EVENT_ENDED is not saved until the owner calls
     * recorder_end or recorder_queue. */
    bool defers_end;
};

struct recorder *recorder_create(const struct job *job, struct recorder_request request);
/* Takes over the value. */
void recorder_add_detail(struct recorder *recorder, const char *key, json_t *value);
/* With `defers_end`, one of these two follows EVENT_ENDED. */
void recorder_end(struct recorder *recorder);
void recorder_queue(struct recorder *recorder, const char *why);
/* These two are for a joined host, which gets news of the run in place of events. `failure` is that
 * of the latest attempt, or NULL. */
void recorder_copy_progress(struct recorder *recorder, uint32_t attempts, uint32_t world_size,
                            const struct exit_report *failure);
void recorder_end_with(struct recorder *recorder, const struct exit_report *report);
/* These two run the loop, so no callback may call them. */
void recorder_await_saving(struct recorder *recorder);
void recorder_await_command(struct recorder *recorder);
void recorder_destroy(struct recorder *recorder);
bool recorder_has_saved(struct recorder *recorder);
const struct run_record *recorder_record(const struct recorder *recorder);
