/* Keeps a sweep to the code that it began with, on every host. The listings are in
 * its code.json. */
#pragma once

#include "bench/sweep/code_changes.h"
#include "bench/sweep/sweep_file.h"
#include "control/run_spec.h"

struct code_watch {
    const struct sweep_file *sweep_file;
    bool has_runs;
    struct code_comparison comparison;
    json_t *listings; /* by case and role, and then by host */
    json_t *words;    /* likewise: the arguments of the remote op "code" */
};

/* `has_runs` says whether the sweep holds a finished run. Close the watch even after a failure. */
int code_watch_open(struct code_watch *watch, const struct sweep_file *sweep_file, bool has_runs,
                    struct error *err);
void code_watch_close(struct code_watch *watch);

/* These fail if the code has changed, and otherwise return as run_spec_prepare does. */
int code_watch_check_planned(struct code_watch *watch, const char *case_key,
                             const struct run_spec *spec, struct error *err);
int code_watch_check_after_run(struct code_watch *watch, const char *case_key,
                               const struct run_spec *spec, bool is_whole_run, struct error *err);

/* `is_running` says that a run is about to write files. */
int code_watch_save(const struct code_watch *watch, bool is_running, struct error *err);
