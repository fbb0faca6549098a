/* Reads the named numbers of a training program's line, as in "step 10/500 | loss: 2.3 | 900
 * tok/s".
 *
 * There is no reader for each program. A number is known by the words before it, or by its unit. */
#pragma once

#include "metrics/formats.h"

/* How surely a name means the figure. A later one beats an earlier one. */
enum step_name { STEP_NONE, STEP_UNNAMED, STEP_BATCH, STEP_ITERATION, STEP_STEP };
enum loss_name { LOSS_NONE, LOSS_OF_PART, LOSS_AVERAGE, LOSS_OF_TRAINING, LOSS_PLAIN };
enum rate_name { RATE_NONE, RATE_AVERAGE, RATE_OF_STEPS, RATE_OF_SAMPLES, RATE_OF_TOKENS };

/* A 0 is not known, but for the step and the loss, whose names say so. */
struct fields {
    enum step_name step_name;
    uint64_t step;
    uint64_t last_step; /* of the run, or of the epoch */
    enum loss_name loss_name;
    double loss; /* may be NAN or infinite */
    enum rate_name rate_name;
    double rate;
    const char *unit; /* of the rate; a literal */
    bool is_per_rank; /* likewise */
    double step_seconds;
    bool is_step_time_average;
    double seconds_left; /* of the whole run */
    bool counts_epochs;  /* so the step may begin anew */
    bool has_schedule;   /* an epoch or a learning rate, which speaks for a line of training */
};

/* All is zero for a line of evaluation. */
struct fields fields_read(const char *text);
/* A far quicker test, which may say yes in vain. */
bool fields_may_have_step(const char *text);
