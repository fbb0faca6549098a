/* Time is counted in milliseconds throughout. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef int64_t millis;

#define SECOND ((millis)1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define LONGEST_DURATION (365 * DAY)
#define NEVER INT64_MAX

struct duration_text {
    char text[32];
};

/* Reads 30 (seconds), 250ms, 0.5s, 10m, 2h, 1d or HH:MM:SS. */
bool duration_parse(const char *text, millis *duration);
struct duration_text duration_format(millis duration);
/* Only as exact as a person wants it: 42s, 7m, 3h20m, 5d. */
struct duration_text duration_round(millis duration);
/* The monotonic clock. */
millis clock_now(void);

static inline millis min_millis(millis a, millis b)
{
    return a < b ? a : b;
}
