/* Turns the lines of a run's log index into the order in which to print its logs. No I/O. */
#pragma once

#include "base/buffer.h"
#include "base/duration.h"

#define LOG_TO_ITS_END UINT64_MAX

/* One rank's bytes up to `end`; or with a rank of NO_RANK, the start of an attempt. */
struct log_stretch {
    millis time;
    uint64_t start;
    uint64_t end;
    uint64_t earlier_size; /* the log's size when the allocation began */
    uint32_t rank;
    uint32_t attempt;
    uint32_t line; /* of the index */
};

/* Zeroed at first. */
struct log_order {
    size_t rank_count;
    uint64_t *earlier_sizes;
    uint32_t attempt;
    struct buffer unfinished_line;
    struct log_stretch *stretches;
    size_t count;
};

/* Where a log lacks its middle. */
struct log_gap {
    uint64_t position; /* in the file, of the line that marks the gap */
    uint64_t length;   /* of that line */
    uint64_t left_out;
};

/* Raises the number of ranks. The index's lines for higher ranks are ignored. */
void log_order_grow(struct log_order *order, size_t rank_count);
void log_order_add(struct log_order *order, const char *bytes, size_t length);
/* Sorts the stretches that have been added, and gives each its end. */
void log_order_arrange(struct log_order *order);
void log_order_forget_stretches(struct log_order *order);
void log_order_free(struct log_order *order);

/* Where in the file the stretch ends. */
uint64_t log_stretch_find_end(const struct log_stretch *stretch, const struct log_gap *gaps,
                              size_t gap_count);
