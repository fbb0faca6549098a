/* Durations and clocks. Times are in milliseconds, unless a type or a name says otherwise. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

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
/* Reads Slurm's M, M:S, H:M:S, D-H, D-H:M and D-H:M:S, or a number with a unit. */
bool duration_parse_slurm(const char *text, millis *duration);
struct duration_text duration_format(millis duration);
/* Only as exact as a person wants it: 42s, 7m, 3h20m, 5d. */
struct duration_text duration_round(millis duration);
/* The monotonic clock. */
millis clock_now(void);

/* For the few measurements that milliseconds are too coarse for. */
typedef int64_t micros;
#define MICROS_PER_SECOND ((micros)1000 * 1000)
/* The monotonic clock, and the CPU time of the calling thread. */
micros clock_micros(void);
micros clock_thread_micros(void);
/* The wall clock. */
millis clock_wall(void);

#define NANOSECONDS_PER_SECOND ((int64_t)1000 * 1000 * 1000)
/* A time beyond the year 2262 wraps around. */
int64_t nanoseconds_of(struct timespec time);
struct timespec timespec_of(millis time);
/* The wall clock, for comparing with the times of files. */
int64_t nanoseconds_now(void);

static inline millis min_millis(millis a, millis b)
{
    return a < b ? a : b;
}

static inline millis max_millis(millis a, millis b)
{
    return a > b ? a : b;
}

static inline micros min_micros(micros a, micros b)
{
    return a < b ? a : b;
}

static inline micros max_micros(micros a, micros b)
{
    return a > b ? a : b;
}
