/* Follows a run's events, and keeps run.json and events.jsonl up to date, and tells --on-event.
 * Files are written in the background, so that a hung file server holds up no heartbeat. */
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
    void (*describe)(void *context, json_t *details); /* adds what changes all the time */
    void *context;
    bool tells_of_events; /* so recorder_await_command is to be called at the end */
    bool is_queued;
    bool defers_end; /* the run may go on in another allocation, so recorder_end or recorder_queue
                        is to follow EVENT_ENDED */
};

struct recorder *recorder_create(const struct job *job, struct recorder_request request);
/* Takes over the value. */
void recorder_add_detail(struct recorder *recorder, const char *key, json_t *value);
void recorder_end(struct recorder *recorder);
/* These two are for a joined host, which only hears how the run fares. `failure` is that of the
 * latest attempt, or NULL. */
void recorder_copy_progress(struct recorder *recorder, uint32_t attempts, uint32_t world_size,
                            const struct exit_report *failure);
void recorder_end_with(struct recorder *recorder, const struct exit_report *report);
void recorder_queue(struct recorder *recorder, const char *why);
/* These two wait, so they are not for callbacks. */
void recorder_await_saving(struct recorder *recorder);
void recorder_await_command(struct recorder *recorder);
void recorder_destroy(struct recorder *recorder);
bool recorder_has_saved(struct recorder *recorder);
const struct run_record *recorder_record(const struct recorder *recorder);
