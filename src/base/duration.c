#include "base/duration.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static const struct {
    const char *suffix;
    millis length;
} units[] = {{"d", DAY}, {"h", HOUR}, {"m", MINUTE}, {"s", SECOND}, {"", SECOND}, {"ms", 1}};

static bool parse_clock_form(const char *text, millis *duration)
{
    struct strv parts = {0};
    strv_add_split(&parts, text, ':');
    uint32_t hours = 0;
    uint32_t minutes = 0;
    uint32_t seconds = 0;
    bool valid = parts.count == 3 &&
                 text_to_number(parts.items[0], 0, (LONGEST_DURATION / HOUR) - 1, &hours) &&
                 text_to_number(parts.items[1], 0, 59, &minutes) &&
                 text_to_number(parts.items[2], 0, 59, &seconds);
    strv_free(&parts);
    if (valid)
        *duration = (hours * HOUR) + (minutes * MINUTE) + (seconds * SECOND);
    return valid;
}

bool duration_parse(const char *text, millis *duration)
{
    if (strchr(text, ':'))
        return parse_clock_form(text, duration);
    char *suffix = NULL;
    double amount = strtod(text, &suffix);
    /* strtod also takes signs, exponents, hexadecimal and "inf". */
    if (suffix == text || suffix != text + strspn(text, "0123456789."))
        return false;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        double length = amount * (double)units[i].length;
        if (text_equal(suffix, units[i].suffix) && length <= (double)LONGEST_DURATION) {
            *duration = (millis)(2 * length + 1) / 2;
            return true;
        }
    }
    return false;
}

bool duration_parse_slurm(const char *text, millis *duration)
{
    static const millis lengths[] = {HOUR, MINUTE, SECOND};
    if (text[strspn(text, "0123456789:-")])
        return duration_parse(text, duration);
    const char *dash = strchr(text, '-');
    struct strv parts = {0};
    strv_add_split(&parts, dash ? dash + 1 : text, ':');
    char *days = dash ? str_slice(text, (size_t)(dash - text)) : str_copy("0");
    uint32_t number = 0;
    bool is_valid = parts.count <= COUNT_OF(lengths) && text_to_number(days, 0, INT32_MAX, &number);
    millis total = number * DAY;
    size_t first = !dash && parts.count < COUNT_OF(lengths);
    for (size_t i = 0; i < parts.count && is_valid; i++) {
        is_valid = text_to_number(parts.items[i], 0, INT32_MAX, &number);
        total += number * lengths[first + i];
    }
    free(days);
    strv_free(&parts);
    *duration = total;
    return is_valid && total <= LONGEST_DURATION;
}

struct duration_text duration_format(millis duration)
{
    struct duration_text out;
    if (duration >= HOUR && duration % HOUR == 0)
        snprintf(out.text, sizeof out.text, "%lldh", (long long)(duration / HOUR));
    else if (duration >= MINUTE && duration % MINUTE == 0)
        snprintf(out.text, sizeof out.text, "%lldm", (long long)(duration / MINUTE));
    else
        snprintf(out.text, sizeof out.text, "%.11gs", (double)duration / (double)SECOND);
    return out;
}

struct duration_text duration_round(millis duration)
{
    struct duration_text out;
    long long minutes = (duration + (MINUTE / 2)) / MINUTE;
    if (duration < 10 * SECOND)
        snprintf(out.text, sizeof out.text, "%.1fs", (double)duration / SECOND);
    else if (duration < 2 * MINUTE)
        snprintf(out.text, sizeof out.text, "%llds", (long long)(duration / SECOND));
    else if (duration >= 3 * DAY)
        snprintf(out.text, sizeof out.text, "%lldd", (long long)(duration / DAY));
    else if (minutes < 60)
        snprintf(out.text, sizeof out.text, "%lldm", minutes);
    else
        snprintf(out.text, sizeof out.text, "%lldh%02dm", minutes / 60, (int)(minutes % 60));
    return out;
}

static micros read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (now.tv_sec * MICROS_PER_SECOND) + (now.tv_nsec / 1000);
}

millis clock_now(void)
{
    return clock_micros() / 1000;
}

micros clock_micros(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

micros clock_thread_micros(void)
{
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

millis clock_wall(void)
{
    return read_clock(CLOCK_REALTIME) / 1000;
}

struct timespec timespec_of(millis time)
{
    return (struct timespec){time / SECOND, time % SECOND * (NANOSECONDS_PER_SECOND / SECOND)};
}

int64_t nanoseconds_of(struct timespec time)
{
    return (int64_t)(((uint64_t)time.tv_sec * NANOSECONDS_PER_SECOND) + (uint64_t)time.tv_nsec);
}

int64_t nanoseconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return nanoseconds_of(now);
}
