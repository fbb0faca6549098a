/* Computes a run's one figure from the samples in its logs. */
#pragma once

#include "bench/logs/steps.h"
#include "job/command_flags.h"
#include "job/job.h"

/* What the run's plan or the log's name says. A 0 means unknown. */
struct run_info {
    uint32_t ranks;
    uint32_t size; /* its devices, or else its ranks */
    double batch;  /* of each device, or else of each rank */
};

struct metric {
    double value;       /* NAN if there is none */
    char *problem;      /* why there is none, or NULL */
    const char *reader; /* NULL if no line was recognised */
    char *unit;
    char *method; /* in words */
    bool lower_is_better;
    bool is_own_total; /* the program printed the value, so the steps do not count */

    struct summary samples; /* the sound ones, as they were printed */
    size_t unsound_count;
    size_t step_count;
    size_t skipped;
    double *curve; /* a value for each step, or for each stretch of them */
    size_t curve_length;
    struct straggler straggler;
    uint32_t stated_size; /* by the log, or 0 */
    struct mlperf mlperf;
};

/* The samples cannot be used afterwards. */
struct metric metric_make(struct log_samples *log_samples, const struct measuring *measuring,
                          struct run_info run);
/* Both take over the text. A metric keeps its first problem. */
struct metric metric_lacking(char *problem);
void metric_reject(struct metric *metric, char *problem);
void metric_free(struct metric *metric);
