/* Learns how long a job usually goes between collectives. */
#pragma once

#include "base/duration.h"

#include <stddef.h>

/* Zeroed at first. */
struct collective_intervals {
    bool has_begun;
    millis last_advance;
    millis gaps[64]; /* the latest */
    size_t gap_count;
    millis survived[2]; /* the longest stalls from which the job has gone on, the longer first */
};

void collective_intervals_note_advance(struct collective_intervals *intervals, millis now);
/* Whether enough gaps have been seen to know the usual one. */
bool collective_intervals_are_known(const struct collective_intervals *intervals);
/* The time without a collective after which ps looks for a stall, and the longer one after which
 * rankrun does so unasked. */
millis collective_intervals_overdue_time(const struct collective_intervals *intervals);
millis collective_intervals_warning_time(const struct collective_intervals *intervals);
