/* Notes when each stretch of the ranks' logs was printed, so that the logs can stay the ranks' own
 * bytes. docs/formats.md has the lines of the file.
 *
 * The marks are spaced more widely as the file grows, which bounds its size. The last marks of each
 * attempt are never spaced, because the order of the lines before a failure matters most. */
#pragma once

#include "base/buffer.h"
#include "base/duration.h"

#define LOG_INDEX_FILE ".rankrun-log-index"
enum { LOG_INDEX_LATEST_MARKS = 2048 };

/* A rank's bytes from `offset` on were printed at `time`, or up to the spacing later. */
struct log_mark {
    millis time;     /* since 1970 */
    uint64_t offset; /* as if the log had not been cut in this allocation */
    uint32_t rank;   /* counted through all roles */
};

/* Starts zeroed. The index does no I/O: the caller takes the lines from `out`. */
struct log_index {
    struct buffer out;
    uint64_t size; /* of all lines so far */
    struct log_mark last;
    millis second;
    unsigned marks_in_second;
    struct log_mark *skipped; /* a ring of the latest */
    size_t skipped_count;
};

/* Reads and updates `rank_marked`, the time of that rank's last mark. */
void log_index_note_output(struct log_index *index, struct log_mark mark, millis *rank_marked);
/* A mark that is never skipped. */
void log_index_add_mark(struct log_index *index, struct log_mark mark);
void log_index_note_attempt(struct log_index *index, millis time, uint32_t attempt);
/* The rank's log had that size when this allocation began. */
void log_index_note_earlier_size(struct log_index *index, uint32_t rank, uint64_t size);
void log_index_end_attempt(struct log_index *index);
void log_index_free(struct log_index *index);
