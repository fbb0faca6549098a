#include "bench/logs/redrawings.h"

#include "base/mem.h"
#include "base/statistics.h"
#include "bench/logs/steps.h"

#include <math.h>
#include <stdlib.h>

#define RATE_ROUNDING 0.005
#define MOST_ODD_SHARE 0.1
/* A stretch is this many times as long as the error of its ends. */
#define STRETCH_TO_ERROR 10.0

/* One rank's bar, since it last began at 0. */
struct pass {
    struct sample latest;
    size_t redrawings;
    double sampled_count; /* where its latest sample ended */
    double sampled_time;
};

/* Ranks without labels fall a little behind each other, which is no new beginning. Some logs keep
 * only the end of each bar. */
static bool begins_anew(const struct pass *pass, const struct sample *sample, uint64_t length)
{
    const struct sample *latest = &pass->latest;
    if (pass->redrawings == 0 || 2 * sample->step <= latest->step)
        return true;
    return latest->step == length &&
           (sample->step < length ? sample->time < latest->time : pass->redrawings == 1);
}

/* Keeps the first redrawing at each count: later ones include evaluation, or sum the bar up. Sets
 * `seconds` to 1 in each pass's first sample, as a mark for take_differences. */
static void drop_repetitions(struct series *series)
{
    struct pass *passes = mem_array(steps_count_slots(series), sizeof *passes);
    size_t kept = 0;
    for (size_t i = 0; i < series->count; i++) {
        struct sample sample = series->samples[i];
        struct pass *pass = &passes[steps_slot_of(&sample)];
        bool is_first = begins_anew(pass, &sample, series->latest.bar_length);
        if (!is_first && sample.step <= pass->latest.step)
            continue;
        *pass = (struct pass){.latest = sample, .redrawings = is_first ? 1 : pass->redrawings + 1};
        sample.seconds = is_first;
        series->samples[kept++] = sample;
    }
    series->count = kept;
    free(passes);
}

static double time_by_average(const struct sample *sample)
{
    return (double)sample->step / sample->value;
}

static double error_of_time(const struct sample *sample)
{
    return time_by_average(sample) * RATE_ROUNDING / max_real(sample->value - RATE_ROUNDING, 0.001);
}

/* A bar shows averages if its count over its rate gives its clock, which has whole seconds. */
static bool shows_averages(const struct series *series)
{
    size_t odd = 0;
    for (const struct sample *own = series->samples; own < series->samples + series->count; own++) {
        double time = time_by_average(own);
        double error = error_of_time(own);
        odd += !(own->step && isfinite(time) && time > own->time - error &&
                 time < own->time + 1 + error);
    }
    return (double)odd <= MOST_ODD_SHARE * (double)series->count;
}

static void take_differences(struct series *series)
{
    struct pass *passes = mem_array(steps_count_slots(series), sizeof *passes);
    size_t kept = 0;
    for (size_t i = 0; i < series->count; i++) {
        struct sample sample = series->samples[i];
        struct pass *pass = &passes[steps_slot_of(&sample)];
        bool is_first = sample.seconds > 0;
        if (is_first)
            *pass = (struct pass){0};
        double time = min_real(max_real(time_by_average(&sample), sample.time), sample.time + 1);
        double seconds = time - pass->sampled_time;
        bool is_last = sample.step == series->latest.bar_length;
        double shortest =
            is_first || is_last ? 0 : STRETCH_TO_ERROR * min_real(error_of_time(&sample), 1);
        if (!(seconds > shortest))
            continue;
        sample.value = ((double)sample.step - pass->sampled_count) / seconds;
        sample.seconds = (float)seconds;
        *pass = (struct pass){.sampled_count = (double)sample.step, .sampled_time = time};
        series->samples[kept++] = sample;
    }
    series->count = kept ? kept : series->count;
    free(passes);
}

bool redrawings_sample(struct series *series)
{
    if (series->latest.bar_count)
        drop_repetitions(series);
    bool is_average = shows_averages(series);
    if (is_average)
        take_differences(series);
    for (struct sample *own = series->samples; own < series->samples + series->count; own++) {
        own->step = NO_STEP;
        own->seconds = is_average ? own->seconds : 0;
    }
    return is_average;
}
