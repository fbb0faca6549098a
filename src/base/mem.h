/* Allocation that cannot fail. With no memory left the process exits. That is safe in each of
 * rankrun's processes, because another of them notices and ends the ranks. */
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define NEVER_NULL __attribute__((returns_nonnull))

/* Zeroed. */
NEVER_NULL void *mem_array(size_t count, size_t size);
NEVER_NULL void *mem_resize(void *items, size_t count, size_t size);
/* Makes room for items[count], zeroed, in an array that only ever grew through this function. */
NEVER_NULL void *mem_grow(void *items, size_t count, size_t size);
NEVER_NULL char *str_copy(const char *text);
char *str_copy_or_null(const char *text);
NEVER_NULL char *str_slice(const char *text, size_t length);
NEVER_NULL PRINTF_LIKE(1) char *str_format(const char *format, ...);
/* Frees *slot and stores `owned` there. */
void str_replace(char **slot, char *owned);

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}
