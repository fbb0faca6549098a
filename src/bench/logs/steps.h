/* Turns the samples of all ranks into one value for each step. */
#pragma once

#include "base/statistics.h"
#include "bench/logs/log_samples.h"

struct straggler {
    uint32_t rank; /* NO_RANK if none lags */
    double share;  /* of the other ranks' speed */
};

/* For arrays with an element for each rank. Samples without a rank have the first slot. */
size_t steps_slot_of(const struct sample *sample);
size_t steps_count_slots(const struct series *series);

/* Whether the series' steps begin anew, and at another speed, as in a log that was appended to. */
bool steps_hold_another_run(const struct series *series);
/* Numbers the samples that have no step, and puts all in order. Returns how many steps
 * there are. */
size_t steps_arrange(struct series *series);

/* These take an arranged series. */
size_t steps_count_ranks(const struct series *series);
struct summary steps_summarise_samples(const struct series *series);
struct straggler steps_find_straggler(const struct series *series, size_t skipped,
                                      bool lower_is_better);
/* Leaves one sample for each step, with the latest time. Its value is NAN if no rank has a sound
 * one. Estimates of one figure give their median, and ranks' own figures their mean. */
void steps_merge(struct series *series, bool is_per_rank);
/* How many steps of a merged series warm up: `skipped`, or more where the speed doubles later in
 * the first half. A smoothed rate shows no such jump, but creeps up to its level. */
size_t steps_find_warm_up(const struct series *series, size_t skipped, bool lower_is_better,
                          bool is_smoothed);
