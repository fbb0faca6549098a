#include "link/frame.h"

#include <arpa/inet.h>

size_t frame_begin(struct buffer *out, uint8_t type)
{
    const uint8_t header[FRAME_HEADER_SIZE] = {0, 0, 0, 0, LINK_VERSION, type};
    buffer_add(out, header, sizeof header);
    return out->length - sizeof header;
}

void frame_end(struct buffer *out, size_t start)
{
    uint32_t length = htonl((uint32_t)(out->length - start - FRAME_HEADER_SIZE));
    memcpy(out->data + start, &length, sizeof length);
}

/* Sets *size to the frame's whole size, or to the header's while that is incomplete. */
static int measure(const char *bytes, size_t available, size_t *size, struct error *err)
{
    *size = FRAME_HEADER_SIZE;
    if (available < FRAME_HEADER_SIZE)
        return 0;
    uint32_t length = 0;
    memcpy(&length, bytes, sizeof length);
    if (bytes[4] != LINK_VERSION)
        return fail(err, "it does not speak version %d of rankrun's link", LINK_VERSION);
    if (ntohl(length) > FRAME_MAX_PAYLOAD)
        return fail(err, "a frame of %u bytes exceeds the limit of %d", ntohl(length),
                    FRAME_MAX_PAYLOAD);
    *size += ntohl(length);
    return 0;
}

static int deliver_whole(const char *bytes, size_t size, frame_fn *deliver, void *context,
                         struct error *err)
{
    struct frame frame = {(uint8_t)bytes[5], bytes + FRAME_HEADER_SIZE, size - FRAME_HEADER_SIZE};
    return deliver(context, &frame, err);
}

int frame_feed(struct buffer *partial, const char *bytes, size_t length, frame_fn *deliver,
               void *context, struct error *err)
{
    size_t size = 0;
    while (partial->length) {
        if (measure(partial->data, partial->length, &size, err) < 0)
            return -1;
        if (partial->length == size) {
            int result = deliver_whole(partial->data, size, deliver, context, err);
            buffer_free(partial);
            if (result < 0)
                return -1;
            break;
        }
        if (length == 0)
            return 0;
        size_t taken = min_size(size - partial->length, length);
        buffer_add(partial, bytes, taken);
        bytes += taken;
        length -= taken;
    }
    for (;; bytes += size, length -= size) {
        if (measure(bytes, length, &size, err) < 0)
            return -1;
        if (length < size)
            break;
        if (deliver_whole(bytes, size, deliver, context, err) < 0)
            return -1;
    }
    buffer_add(partial, bytes, length);
    return 0;
}
