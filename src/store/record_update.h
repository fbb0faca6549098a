/* Changes the record of a run that has no controller at work. These calls wait for the disk. */
#pragma once

#include "job/job.h"
#include "store/stored_run.h"

/* Sets the keys of `changes`, and releases that object. Does nothing if there is no record. */
void record_update(const char *directory, json_t *changes);

struct record_end {
    const char *cause_kind; /* NULL for a run that is stopped */
    const char *message;
    int exit_code;
    const struct job *job; /* whose --on-event gets the event; or NULL */
};

/* Ends the record, and appends the "ended" event. Does nothing if the record has an end already. */
void record_update_end(const char *directory, struct record_end end);
