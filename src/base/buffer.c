#include "base/buffer.h"

#include <stdio.h>
#include <stdlib.h>

enum { SMALLEST_CAPACITY = 64 };

char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (!buffer->data || buffer->capacity - buffer->length < extra) {
        size_t needed = max_size(buffer->length + extra, SMALLEST_CAPACITY);
        buffer->capacity = max_size(needed, buffer->capacity + (buffer->capacity / 2));
        buffer->data = mem_resize(buffer->data, buffer->capacity, 1);
    }
    return buffer->data + buffer->length;
}

void buffer_add_number(struct buffer *buffer, size_t number)
{
    char digits[20];
    size_t first = sizeof digits;
    do {
        digits[--first] = (char)('0' + (number % 10));
        number /= 10;
    } while (number);
    buffer_add(buffer, digits + first, sizeof digits - first);
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list args)
{
    va_list measuring;
    va_copy(measuring, args);
    int length = vsnprintf(NULL, 0, format, measuring);
    va_end(measuring);
    if (length <= 0)
        return;
    size_t room = (size_t)length + 1;
    vsnprintf(buffer_reserve(buffer, room), room, format, args);
    buffer->length += (size_t)length;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buffer_vprintf(buffer, format, args);
    va_end(args);
}

void buffer_add_tail(struct buffer *buffer, const char *bytes, size_t length, size_t limit)
{
    size_t kept = min_size(length, limit);
    if (buffer->length + kept > limit)
        buffer_drop_front(buffer, buffer->length + kept - limit);
    /* Each rank may have such a buffer, so the capacity stays within `limit` and a terminator. */
    size_t needed = buffer->length + kept;
    if (buffer->capacity <= needed) {
        buffer->capacity = (needed < SMALLEST_CAPACITY ? SMALLEST_CAPACITY : limit) + 1;
        buffer->data = mem_resize(buffer->data, buffer->capacity, 1);
    }
    buffer_add(buffer, bytes + (length - kept), kept);
}

void buffer_drop_front(struct buffer *buffer, size_t length)
{
    if (length == 0)
        return;
    buffer->length -= length;
    memmove(buffer->data, buffer->data + length, buffer->length);
}

char *buffer_text(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return buffer->data;
}

char *buffer_take(struct buffer *buffer)
{
    char *text = buffer_text(buffer);
    *buffer = (struct buffer){0};
    return text;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
