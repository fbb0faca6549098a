/* The end of what a rank has printed, from which its last error is read. */
#pragma once

#include "link/message.h"

struct stream_tail {
    struct buffer bytes;
    millis written;
    /* How many of the bytes came after the other stream's last write: */
    size_t newer_length;      /* at any time */
    size_t later_length;      /* too late for a race between the two pipes */
    size_t much_later_length; /* more than a second later */
};

/* The streams are kept apart, or a buffered stdout, flushed at exit, would push out the traceback.
 * Zeroed at first. */
struct output_tails {
    struct stream_tail streams[STREAM_COUNT];
};

void output_tails_add(struct output_tails *tails, enum stream stream, struct bytes bytes,
                      millis now);
void output_tails_free(struct output_tails *tails);
