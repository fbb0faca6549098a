/* Growable bytes. A zeroed buffer is empty and ready. */
#pragma once

#include "base/mem.h"

#include <stdarg.h>
#include <string.h>

struct buffer {
    char *data;
    size_t length;
    size_t capacity;
};

/* Returns room for `extra` bytes after the end; the caller adds what it used to `length`. */
NEVER_NULL char *buffer_reserve(struct buffer *buffer, size_t extra);
void buffer_add_number(struct buffer *buffer, size_t number);
PRINTF_LIKE(2) void buffer_printf(struct buffer *buffer, const char *format, ...);
__attribute__((format(printf, 2, 0))) void buffer_vprintf(struct buffer *buffer, const char *format,
                                                          va_list args);
/* Appends, then drops from the front whatever exceeds `limit`. */
void buffer_add_tail(struct buffer *buffer, const char *bytes, size_t length, size_t limit);
void buffer_drop_front(struct buffer *buffer, size_t length);
/* The contents as a string, borrowed until the next change. */
NEVER_NULL char *buffer_text(struct buffer *buffer);
/* The contents as a string that the caller frees. Leaves the buffer empty. */
NEVER_NULL char *buffer_take(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

/* Inline, because labelling calls it twice for every line of output. */
static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t length)
{
    if (length == 0)
        return;
    char *end = buffer->data && buffer->capacity - buffer->length >= length
                    ? buffer->data + buffer->length
                    : buffer_reserve(buffer, length);
    memcpy(end, bytes, length);
    buffer->length += length;
}

static inline void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}
