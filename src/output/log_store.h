/* The ranks' log files, which last through all attempts of a run. */
#pragma once

#include "base/error.h"
#include "base/log_budget.h"
#include "base/sink.h"

struct log_store;

struct rank_log {
    struct target file;
    uint32_t rank; /* counted through all roles */
    uint64_t size; /* as if the log had not been cut */
    millis marked; /* the time of the rank's last mark in the index */
};

struct role_place {
    const char *directory;
    bool is_new_directory;
    uint32_t ranks_before;
    uint32_t rank_count;
};

/* `changed` is as for a sink. */
struct log_store *log_store_create(struct log_budget *budget, void (*changed)(void *context),
                                   void *context);
void log_store_destroy(struct log_store *store);
/* Returns a log for each rank of a role, and creates the files that are new. Every attempt gets the
 * same logs. The next call for the role invalidates the array. */
struct rank_log **log_store_open(struct log_store *store, struct role_place place);
void log_store_write(struct log_store *store, struct rank_log *log, const char *bytes,
                     size_t length);
/* The run directory is NULL if there is none. In a run that `is_continued`, the logs have earlier
 * allocations' output. */
void log_store_begin(struct log_store *store, const char *run_directory, bool is_continued);
void log_store_note_attempt(struct log_store *store, uint32_t attempt);
struct sink *log_store_sink(const struct log_store *store);
/* Called after the last write. Makes room for the output that a full disk has held back. */
void log_store_finish(struct log_store *store);
/* How many bytes the files lack. */
uint64_t log_store_missing(const struct log_store *store);
void log_store_report_losses(const struct log_store *store);
