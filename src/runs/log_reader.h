/* Reads a log from some place on, while the run may be adding to it or cutting its middle. */
#pragma once

#include "runs/log_order.h"

#include <sys/types.h>

/* Zeroed, but for the path. */
struct log_reader {
    char *path;
    off_t offset;
    struct buffer last_read; /* what came just before the offset; a cut shows as a change to it */
    millis lost_since;       /* 0 unless it has lost its place */
};

typedef bool log_take_fn(void *context, const char *bytes, size_t length);

struct log_reading {
    uint64_t end; /* or LOG_TO_ITS_END */
    bool is_last;
    log_take_fn *take;
    void *context;
};

/* Goes to where the last so many lines begin. */
void log_reader_seek_tail(struct log_reader *reader, size_t lines);
/* Passes on what is new, until `take` returns false. Stops at the size that the log has now.
 * Otherwise a rank that prints without end would keep the others from being read. */
void log_reader_read(struct log_reader *reader, struct log_reading reading);
/* Reads the whole log. The caller frees the gaps. */
struct log_gap *log_reader_list_gaps(const struct log_reader *reader, size_t *count);
void log_reader_free(struct log_reader *reader);
