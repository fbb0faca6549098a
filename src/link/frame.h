/* Frames: a 32-bit big-endian payload length, a version byte, a type byte, then the payload. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    LINK_VERSION = 13,
    FRAME_HEADER_SIZE = 6,
    FRAME_MAX_PAYLOAD = 16 << 20, /* the kernel lets a program have 6 MiB of arguments */
};

struct frame {
    uint8_t type;
    const char *payload; /* valid during delivery only */
    size_t length;
};

/* Append the payload between these two calls. frame_begin returns the `start` for frame_end. */
size_t frame_begin(struct buffer *out, uint8_t type);
void frame_end(struct buffer *out, size_t start);

/* Returning -1 stops the feed, which then fails with the same error. */
typedef int frame_fn(void *context, const struct frame *frame, struct error *err);

/* Delivers the frames that these bytes complete. `partial` starts empty and carries an
 * unfinished frame from call to call. After a failure the stream cannot be resumed. */
int frame_feed(struct buffer *partial, const char *bytes, size_t length, frame_fn *deliver,
               void *context, struct error *err);
