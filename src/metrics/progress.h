/* Follows one rank's lines, and knows how far its training is. No I/O.
 *
 * A program prints other numbers too. So the reader keeps to the surest kind of line that it has
 * seen for each figure, and gives no figure that only one doubtful line has shown. */
#pragma once

#include "base/duration.h"
#include "metrics/fields.h"
#include "metrics/lines.h"

/* A 0 means unknown. The step and the loss may be 0, so they have flags. */
struct progress {
    bool has_step;
    bool has_loss;
    uint64_t step;      /* as printed, so perhaps within an epoch */
    uint64_t last_step; /* of the whole run */
    double loss;        /* may be NAN or infinite */
    double rate;
    char unit[LONGEST_TAG + sizeof "/s/device"];
    double seconds_left;
};

/* NaN or infinite. */
bool progress_has_bad_loss(const struct progress *progress);

struct rank_progress {
    uint32_t rank; /* or NO_RANK */
    struct progress progress;
};

/* Whether `own` replaces `leader` as the job's figures. A rank with a loss wins, then a rank with a
 * step, then the lowest rank. */
bool rank_progress_leads(const struct rank_progress *own, const struct rank_progress *leader);

struct timed_step {
    millis time;
    uint64_t step;
};

/* Zeroed at first. */
struct progress_reader {
    uint64_t training_bar_length; /* where the caller knows it; or 0 */
    struct progress progress;
    enum step_name step_name;
    enum loss_name loss_name;
    enum rate_name rate_name;
    struct fields doubtful; /* shown by one line, until a second line confirms it */
    struct parsed_line bar; /* of the training, if it has evidence */
    struct parsed_line other_bar;
    bool has_loss_within_other_bar;
    bool counts_epochs;
    double printed_steps_per_second;
    struct timed_step marks[2]; /* the earlier one is where the measured rate starts */
    bool has_marks;
};

/* Returns whether the line gave a figure of the training. */
bool progress_reader_take(struct progress_reader *reader, const struct line *line, millis now);
