/* The files of a sweep, as bench writes them and report reads them. */
#pragma once

#include "job/command_flags.h"
#include "job/job.h"

#include "base/json.h"
#include "store/run_dir.h"
#include "store/stored_run.h"

#define SWEEP_FILE "sweep.json"
#define CODE_FILE "code.json"
#define REPORT_FILE "report.html"

/* How large a run is, by its plan. */
struct extent {
    uint32_t nodes;
    uint32_t ranks;
    uint32_t devices;
};

bool stored_exists(const char *directory, const char *name);
/* Returns NULL with the error set, also for a format that is newer than ours. */
json_t *stored_load(const char *directory, const char *name, struct error *err);
int stored_save_text(const char *directory, const char *name, const char *text, struct error *err);
int stored_save(const char *directory, const char *name, const json_t *value, struct error *err);

/* Of one role, or with NULL of all. */
struct extent stored_extent(const json_t *plan, const char *role);
/* Adds NAME=VALUE for each. */
void stored_read_params(const json_t *sweeps_case, struct strv *assignments);
json_t *stored_describe_params(const struct strv *assignments);
/* What a case's directory is called. The caller frees it. */
char *stored_name_directory(size_t number, const char *case_name);
/* Where a sweep keeps a repeat of one of its cases, counted from 1. The caller frees it. */
char *stored_run_directory(const char *sweep, const json_t *sweeps_case, size_t repeat);

json_t *stored_describe_measuring(const struct measuring *measuring);
/* Fills the options that were not given from those that the sweep has stored. The result borrows
 * from both. */
struct measuring stored_merge_measuring(const struct measuring *given, const json_t *described);
