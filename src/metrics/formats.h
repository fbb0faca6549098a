/* The kinds of line that hold a figure, and what each figure means. */
#pragma once

#include "metrics/activity.h"

#include <stdbool.h>
#include <stdint.h>

/* Where a log has lines of several formats, the earliest format of this enum is read. */
enum format_id {
    FORMAT_PATTERN,
    FORMAT_TF_CNN_TOTAL,
    FORMAT_TF_CNN_STEP,
    FORMAT_HOROVOD_TOTAL,
    FORMAT_HOROVOD_STEP,
    FORMAT_MXNET,
    FORMAT_TIME_HISTORY,
    FORMAT_MLPERF,
    FORMAT_JSON_TOTAL,
    FORMAT_JSON,
    FORMAT_JSON_AVERAGE,
    FORMAT_KERAS,
    FORMAT_TQDM,
    FORMAT_STEP_RATE,
    FORMAT_STEP_TIME,
    FORMAT_COUNT,
};

struct format {
    const char *reader; /* as --reader names it */
    const char *lines;  /* what a report calls such lines */
    const char *unit;   /* NULL if each line says */
    bool is_per_rank;
    bool is_total;        /* the program's own figure for the run */
    enum format_id steps; /* for a total, the format of the lines before it */
    bool awaits_total;    /* such lines give no figure without a total */
};

extern const struct format formats[FORMAT_COUNT];

#define NO_STEP UINT64_MAX
enum { EPOCH_SHIFT = 40, LONGEST_TAG = 63, LONGEST_TITLE = 31 };

/* What a Keras bar counts. Before 2.4 that was samples, also where the bar said "step". */
enum counted { COUNTED_UNKNOWN, COUNTED_STEPS_UNLESS_MANY, COUNTED_STEPS, COUNTED_SAMPLES };

/* What one line says. */
struct parsed_line {
    enum format_id format;
    double value;
    uint64_t step;       /* with the epoch above EPOCH_SHIFT; or NO_STEP */
    uint32_t size;       /* the job's devices, or 0 */
    bool is_per_rank;    /* even if the format's is_per_rank is false */
    bool is_average;     /* of all steps so far */
    bool is_unfinished;  /* a bar short of its end */
    bool has_validation; /* the figure includes the time of a validation */
    bool is_provisional; /* the next line may take its place */
    uint64_t bar_length; /* tells a training bar from the others */
    uint64_t bar_count;  /* how far tqdm's bar has come, or 0 */
    double bar_clock;    /* the whole seconds since that bar began */
    enum counted counted;
    enum evidence evidence;        /* that a bar is of training */
    double seconds;                /* that the line covers, or 0 */
    char title[LONGEST_TITLE + 1]; /* the letters of a bar's description */
    char tag[LONGEST_TAG + 1];     /* a unit, or a JSON key */
};
