/* Picks numbers out of a line. The functions that take `at` advance it only if they succeed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline bool scan_is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static inline bool scan_text(const char **at, const char *text)
{
    size_t length = strlen(text);
    bool is_there = **at == *text && strncmp(*at, text, length) == 0;
    *at += is_there ? length : 0;
    return is_there;
}

/* The _back functions read what ends at `at`, and move `at` back, no further than `line`. */
static inline bool scan_text_back(const char *line, const char **at, const char *text)
{
    size_t length = strlen(text);
    bool is_there = (size_t)(*at - line) >= length && memcmp(*at - length, text, length) == 0;
    *at -= is_there ? length : 0;
    return is_there;
}

bool scan_whole(const char **at, uint64_t *number);
bool scan_whole_back(const char *line, const char **at, uint64_t *number);
/* Also nan and inf. */
bool scan_number(const char **at, double *number);
bool scan_number_back(const char *line, const char **at, double *number);

/* The line's first HH:MM:SS, with any fraction, in seconds; or NAN. */
double scan_time_of_day(const char *line);
