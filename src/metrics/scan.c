#include "metrics/scan.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

enum { EXACT_DIGITS = 15 };

bool scan_whole(const char **at, uint64_t *number)
{
    const char *end = *at;
    for (*number = 0; scan_is_digit(*end) && end - *at < EXACT_DIGITS; end++)
        *number = (*number * 10) + (uint64_t)(*end - '0');
    if (end == *at || scan_is_digit(*end))
        return false;
    *at = end;
    return true;
}

bool scan_whole_back(const char *line, const char **at, uint64_t *number)
{
    const char *start = *at;
    while (start > line && scan_is_digit(start[-1]))
        start--;
    const char *end = start;
    if (!scan_whole(&end, number) || end != *at)
        return false;
    *at = start;
    return true;
}

/* A short decimal is one exact division, which is several times faster than strtod. */
static bool scan_plain_number(const char **at, double *number)
{
    const char *end = *at;
    uint64_t whole = 0;
    if (!scan_whole(&end, &whole))
        return false;
    double digits = (double)whole;
    double scale = 1;
    if (*end == '.' && scan_is_digit(end[1]))
        for (end++; scan_is_digit(*end); end++, scale *= 10)
            digits = (digits * 10) + (*end - '0');
    if (end - *at > EXACT_DIGITS || *end == 'e' || *end == 'E')
        return false;
    *number = digits / scale;
    *at = end;
    return true;
}

bool scan_number(const char **at, double *number)
{
    if (scan_plain_number(at, number))
        return true;
    char *end = NULL;
    if (isspace((unsigned char)**at))
        return false;
    *number = strtod(*at, &end);
    bool is_there = end != *at;
    *at = end;
    return is_there;
}

bool scan_number_back(const char *line, const char **at, double *number)
{
    const char *start = *at;
    while (start > line && start[-1] != ' ' && *at - start < 40)
        start--;
    const char *end = start;
    if (!scan_number(&end, number) || end != *at)
        return false;
    *at = start;
    return true;
}

double scan_time_of_day(const char *line)
{
    for (const char *colon = line; (colon = strchr(colon, ':')); colon++) {
        const char *before = colon;
        const char *at = colon + 1;
        uint64_t hours = 0;
        uint64_t minutes = 0;
        uint64_t seconds = 0;
        if (!scan_whole_back(line, &before, &hours) || !scan_whole(&at, &minutes) ||
            !scan_text(&at, ":") || !scan_whole(&at, &seconds))
            continue;
        /* As in 26/Dec/2024:08:37:07, a date may end in a colon. */
        if (hours > 23 || minutes > 59 || seconds > 60 ||
            (*at == ':' && scan_is_digit(at[1]) && before > line && strchr("/-", before[-1])))
            continue;
        double time = (double)((hours * 3600) + (minutes * 60) + seconds);
        double worth = 0.1;
        if (*at == '.' || *at == ',')
            for (at++; scan_is_digit(*at); at++, worth /= 10)
                time += (*at - '0') * worth;
        return time;
    }
    return NAN;
}
