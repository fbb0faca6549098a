/* The file in which a running job keeps its metrics, their curves and its account of time. run.json
 * holds the plan too, and may be too large to be written so often. */
#pragma once

#include "metrics/curve.h"
#include "store/run_dir.h"
#include "store/stored_run.h"
#include "supervise/time_account.h"

#define METRICS_FILE RUN_DIR_OWN_PREFIX "metrics.json"

struct metrics_file {
    json_t *json; /* has `metrics`, `time` and `peak_memory`, as run.json does */
    struct curve curve;
    millis saved;                        /* since 1970 */
    struct time_shares time_after_fault; /* from which a later allocation goes on */
};

/* Takes over the object, which has `metrics`, `time` and `peak_memory`. The curve may be NULL. */
struct buffer metrics_file_compose(json_t *object, const struct curve *curve,
                                   struct time_shares time_after_fault);
int metrics_file_store(const char *path, struct buffer *contents);
/* NULL if the run has no such file, or if that cannot be read. */
struct metrics_file *metrics_file_load(const char *directory);
void metrics_file_destroy(struct metrics_file *file);
/* An object with `metrics`, `time`, `peak_memory` and `curve`. The values come from this file, or
 * from the record if there is no such file. They are null where the run has stored none. */
json_t *metrics_file_load_state(const char *directory, const struct stored_run *record);

json_t *metrics_file_describe_time(struct time_shares shares);
struct time_shares metrics_file_read_time(const json_t *object);
