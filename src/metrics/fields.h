/* Reads the named numbers of a training program's line, as in "step 10/500 | loss: 2.3 | 900
 * tok/s".
 *
 * There is no reader for each program. A number is known by the words before it, or by its unit. */
#pragma once

#include "metrics/formats.h"

/* What a number was called. Where a line has several, the later value of the enum wins. */
enum step_name { STEP_NONE, STEP_UNNAMED, STEP_BATCH, STEP_ITERATION, STEP_STEP };
enum loss_name { LOSS_NONE, LOSS_OF_PART, LOSS_AVERAGE, LOSS_OF_TRAINING, LOSS_PLAIN };
enum rate_name { RATE_NONE, RATE_AVERAGE, RATE_OF_STEPS, RATE_OF_SAMPLES, RATE_OF_TOKENS };

/* A 0 means unknown. The step and the loss may be 0, and are known if their name is not NONE. */
struct fields {
    enum step_name step_name;
    uint64_t step;
    uint64_t last_step; /* of the run, or of the epoch */
    enum loss_name loss_name;
    double loss; /* may be NAN or infinite */
    enum rate_name rate_name;
    double rate;
    const char *unit; /* of the rate; a literal */
    bool is_per_rank; /* the rate is of one device */
    double step_seconds;
    bool is_step_time_average;
    double seconds_left; /* of the whole run */
    bool counts_epochs;  /* so the step may begin anew */
    bool has_schedule;   /* an epoch or a learning rate, which suggests a line of training */
};

/* Returns a zeroed struct for a line of evaluation. */
struct fields fields_read(const char *text);
/* Far quicker than fields_read. May return true for a line without a step. */
bool fields_may_have_step(const char *text);
