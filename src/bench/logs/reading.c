#include "bench/logs/reading.h"

#include "base/mem.h"
#include "bench/logs/bars.h"
#include "bench/logs/rates.h"
#include "bench/logs/scan.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_SERIES = 1000 };

static bool belongs(const struct series *series, const struct log_sighting *sighting)
{
    return series->latest.format == sighting->format &&
           series->latest.bar_length == sighting->bar_length &&
           strcmp(series->latest.tag, sighting->tag) == 0 &&
           strcmp(series->latest.title, sighting->title) == 0;
}

static struct series *series_for(struct reading *reading, const struct log_sighting *sighting)
{
    size_t index = reading->latest_series;
    if (index >= reading->series_count || !belongs(&reading->series[index], sighting))
        for (index = 0;
             index < reading->series_count && !belongs(&reading->series[index], sighting);)
            index++;
    if (index == MOST_SERIES)
        return NULL;
    if (index == reading->series_count)
        reading->series =
            mem_grow(reading->series, reading->series_count++, sizeof *reading->series);
    reading->latest_series = index;
    return &reading->series[index];
}

static void add_sample(struct reading *reading, const struct line *line,
                       const struct log_sighting *sighting)
{
    struct series *series = series_for(reading, sighting);
    if (!series)
        return;
    uint32_t rank = reading->rank == NO_RANK ? line->rank : reading->rank;
    if (series->count && series->latest.is_provisional && !sighting->is_provisional &&
        series->latest_line + 1 == reading->line_count &&
        series->samples[series->count - 1].rank == rank)
        series->count--;
    else
        series->samples = mem_grow(series->samples, series->count, sizeof *series->samples);
    series->samples[series->count++] =
        (struct sample){sighting->value, reading->wants_times ? scan_time_of_day(line->text) : NAN,
                        sighting->step, rank};
    series->latest = *sighting;
    series->seconds += sighting->seconds;
    series->latest_line = reading->line_count;
    reading->has_weak_labels =
        reading->has_weak_labels || (reading->rank == NO_RANK && line->has_weak_label);
}

static bool recognise_at(const struct line *line, const char *slash, struct log_sighting *sighting)
{
    const char *at = slash;
    bool follows_text = slash > line->text;
    if (scan_text(&at, "/sec"))
        return rates_recognise(line, slash, sighting);
    if (follows_text && scan_is_digit(slash[-1]) && scan_is_digit(slash[1]))
        return bars_recognise(line, slash, sighting);
    bool is_rate = slash[1] == 's' && (slash[2] == ']' || slash[2] == ',');
    bool is_inverse = slash > line->text + 1 && slash[-1] == 's' && scan_is_digit(slash[-2]);
    return (is_rate || is_inverse) && bars_recognise_endless(line, slash, sighting);
}

/* Every rate and bar has a slash, so a line without one costs almost nothing. */
static void look_for_rate(struct reading *reading, const struct line *line)
{
    for (const char *slash = line->text; (slash = strchr(slash, '/')); slash++) {
        struct log_sighting sighting = {.step = NO_STEP};
        if (recognise_at(line, slash, &sighting)) {
            add_sample(reading, line, &sighting);
            return;
        }
    }
}

static bool ends_with_brace(const struct line *line)
{
    size_t length = line->length;
    while (length && (line->text[length - 1] == ' ' || line->text[length - 1] == '\t'))
        length--;
    return length && line->text[length - 1] == '}';
}

static void look_for_crash(struct reading *reading, const struct line *line)
{
    static const char *const signs[] = {
        "Traceback",        "Segmentation fault",     "Aborted",     "Killed",
        "terminate called", "slurmstepd: error: ***", "srun: error", "rankrun: rank"};
    const char *at = line->text + (*line->text == ' ');
    /* Python's destructors raise harmlessly at the end. */
    if (scan_text(&at, "Exception ignored"))
        reading->excused_line = reading->line_count + 1;
    for (size_t i = 0; i < COUNT_OF(signs) && reading->line_count != reading->excused_line; i++) {
        if (*at == *signs[i] && strncmp(at, signs[i], strlen(signs[i])) == 0) {
            reading->crash = signs[i];
            reading->crash_line = reading->line_count;
        }
    }
}

static void look_for_batch(struct reading *reading, const struct line *line)
{
    static const char sign[] = "Global batch size: ";
    const char *at = strstr(line->text, sign);
    if (at && scan_text(&at, sign))
        scan_whole(&at, &reading->global_batch);
}

static void apply_pattern(struct reading *reading, struct line line)
{
    struct log_sighting sighting = {.format = FORMAT_PATTERN, .step = NO_STEP};
    int found = pattern_match(reading->pattern, &line, &sighting.value, reading->err);
    reading->has_failed = found < 0;
    if (found > 0)
        add_sample(reading, &line, &sighting);
}

void reading_take(void *context, const struct line *given)
{
    struct reading *reading = context;
    if (reading->has_failed)
        return;
    struct line line = *given;
    line.may_be_cut = line.may_be_cut && !reading->is_whole;
    reading->line_count++;
    reading->lines_of_rank_0 += line.rank == 0;
    look_for_crash(reading, &line);
    if (reading->wants_times && !reading->global_batch)
        look_for_batch(reading, &line);
    struct log_sighting sighting = {.step = NO_STEP};
    if (reading->pattern)
        apply_pattern(reading, line);
    else if (!ends_with_brace(&line))
        look_for_rate(reading, &line);
    else if (!records_note_mlperf(&line, &reading->mlperf) && records_recognise(&line, &sighting))
        add_sample(reading, &line, &sighting);
}

static double weigh(const struct series *series)
{
    return series->seconds > 0 ? series->seconds : (double)series->count;
}

struct series *reading_find(const struct reading *reading, enum format_id format)
{
    struct series *longest = NULL;
    for (size_t i = 0; i < reading->series_count; i++)
        if (reading->series[i].latest.format == format &&
            (!longest || weigh(&reading->series[i]) > weigh(longest)))
            longest = &reading->series[i];
    return longest;
}

void reading_free(struct reading *reading)
{
    for (size_t i = 0; i < reading->series_count; i++)
        free(reading->series[i].samples);
    free(reading->series);
}
