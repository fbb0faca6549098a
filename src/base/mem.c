#include "base/mem.h"

#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *checked(void *allocation)
{
    if (!allocation) {
        fputs("rankrun: out of memory\n", stderr);
        _exit(STATUS_OWN_FAILURE);
    }
    return allocation;
}

void *mem_array(size_t count, size_t size)
{
    return checked(calloc(max_size(count, 1), size));
}

void *mem_resize(void *items, size_t count, size_t size)
{
    return checked(reallocarray(items, max_size(count, 1), size));
}

void *mem_grow(void *items, size_t count, size_t size)
{
    /* The capacity is the next power of two, so it need not be stored. */
    if ((count & (count - 1)) == 0)
        items = mem_resize(items, count * 2, size);
    memset((char *)items + (count * size), 0, size);
    return items;
}

char *str_copy(const char *text)
{
    return checked(strdup(text));
}

char *str_copy_or_null(const char *text)
{
    return text ? str_copy(text) : NULL;
}

char *str_slice(const char *text, size_t length)
{
    return checked(strndup(text, length));
}

char *str_format(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return checked(length < 0 ? NULL : text);
}

void str_replace(char **slot, char *owned)
{
    free(*slot);
    *slot = owned;
}
