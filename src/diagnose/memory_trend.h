/* Tells steady growth of memory from a program that has merely warmed up, or whose use swings.
 *
 * A trend keeps the lowest use in each of the last few periods, for periods from seconds to hours.
 * So a trend's size is fixed, and a leak shows whether it fills the memory in minutes or
 * in days. */
#pragma once

#include "base/duration.h"

enum { TREND_SCALES = 5, TREND_PERIODS = 7 };

/* Zeroed at first. */
struct memory_trend {
    struct trend_scale {
        struct trend_period {
            millis time; /* of the lowest use */
            uint64_t bytes;
            uint64_t earlier_peak;    /* the highest use before that time */
        } periods[TREND_PERIODS + 1]; /* the oldest first; the last is still open */
        unsigned count;
        millis open_since;
    } scales[TREND_SCALES];
    uint64_t peak;
};

struct growth {
    double bytes_per_second; /* 0 if the limit is not in sight */
    millis time_left;
    unsigned scale;
};

/* Zeroed at first. */
struct training_signs {
    millis last_progress;
    unsigned advances;
};

/* To be called at each sample. Returns whether the program is training, rather than starting or
 * pausing. */
bool training_signs_add(struct training_signs *signs, millis last_progress, millis now);
void memory_trend_add(struct memory_trend *trend, millis now, uint64_t bytes);
/* The rate of steady growth over that scale's periods, or 0. */
double memory_trend_rate(const struct memory_trend *trend, unsigned scale);
/* Says when steady growth will fill `room`. Growth is projected only for a multiple of the time
 * that it has lasted. The multiple is smaller before training, when the program may be loading its
 * data. */
struct growth memory_trend_project(const struct memory_trend *trend, uint64_t room,
                                   bool is_training);
