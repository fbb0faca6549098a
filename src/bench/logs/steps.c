#include "bench/logs/steps.h"

#include "base/mem.h"

#include <math.h>
#include <stdlib.h>

#define LAGGING_SHARE 0.9
#define DAY_SECONDS 86400.0
#define ALIKE_RATIO 1.1
#define WARM_UP_SPEED 0.5
#define SETTLED_SHARE 0.95

static bool is_sound(double value)
{
    return isfinite(value) && value >= 0;
}

size_t steps_slot_of(const struct sample *sample)
{
    return sample->rank == NO_RANK ? 0 : (size_t)sample->rank + 1;
}

size_t steps_count_slots(const struct series *series)
{
    size_t count = 1;
    for (size_t i = 0; i < series->count; i++)
        count = max_size(count, steps_slot_of(&series->samples[i]) + 1);
    return count;
}

static int by_step(const void *left, const void *right)
{
    const struct sample *a = left;
    const struct sample *b = right;
    return (a->step > b->step) - (a->step < b->step);
}

static double median_of(const struct sample *samples, size_t count)
{
    return steps_summarise_samples(
               &(struct series){.samples = (struct sample *)samples, .count = count})
        .median;
}

/* Where the run that begins at `first` ends: at a step that is no further than its first. */
static size_t find_end_of_run(const struct series *series, size_t first)
{
    enum { FEWEST_STEPS = 3 }; /* one rank's first line may come after another's second */
    const struct sample *samples = series->samples;
    uint64_t furthest = samples[first].step;
    size_t steps = 1;
    for (size_t i = first + 1; i < series->count; i++) {
        if (steps >= FEWEST_STEPS && samples[i].step <= samples[first].step &&
            samples[i].rank == samples[first].rank)
            return i;
        steps += samples[i].step > furthest;
        furthest = samples[i].step > furthest ? samples[i].step : furthest;
    }
    return series->count;
}

bool steps_hold_another_run(const struct series *series)
{
    size_t end = find_end_of_run(series, 0);
    double speed = end < series->count ? median_of(series->samples, end) : 0;
    for (size_t first = end; first < series->count; first = end) {
        end = find_end_of_run(series, first);
        double ratio = speed / median_of(series->samples + first, end - first);
        if (ratio > ALIKE_RATIO || ratio < 1 / ALIKE_RATIO)
            return true;
    }
    return false;
}

/* Lines tell the time of day, and a run may pass midnight. */
static void unwrap_times(struct series *series)
{
    for (struct sample *sample = series->samples + 1; sample < series->samples + series->count;
         sample++)
        while (sample->time < sample[-1].time - (DAY_SECONDS / 2))
            sample->time += DAY_SECONDS;
}

size_t steps_arrange(struct series *series)
{
    struct sample *samples = series->samples;
    uint64_t *counts = mem_array(steps_count_slots(series), sizeof *counts);
    bool is_sorted = true;
    for (size_t i = 0; i < series->count; i++) {
        if (samples[i].step == NO_STEP)
            samples[i].step = counts[steps_slot_of(&samples[i])]++;
        is_sorted = is_sorted && (i == 0 || samples[i - 1].step <= samples[i].step);
    }
    free(counts);
    if (!is_sorted)
        qsort(samples, series->count, sizeof *samples, by_step);
    unwrap_times(series);
    size_t steps = 0;
    for (size_t i = 0; i < series->count; i++)
        steps += i == 0 || samples[i - 1].step != samples[i].step;
    return steps;
}

size_t steps_find_warm_up(const struct series *series, size_t skipped, bool lower_is_better,
                          bool is_smoothed)
{
    const struct sample *samples = series->samples;
    size_t half = series->count / 2;
    double usual = median_of(samples + half, series->count - half);
    double fastest = 0;
    size_t end = skipped;
    for (size_t i = skipped; i < half; i++) {
        double speed = lower_is_better ? usual / samples[i].value : samples[i].value / usual;
        double next = lower_is_better ? usual / samples[i + 1].value : samples[i + 1].value / usual;
        fastest = max_real(fastest, speed);
        if (is_smoothed ? fastest < SETTLED_SHARE : fastest < WARM_UP_SPEED * min_real(next, 1))
            end = i + 1;
    }
    return end;
}

size_t steps_count_ranks(const struct series *series)
{
    bool *is_seen = mem_array(steps_count_slots(series), sizeof *is_seen);
    size_t count = 0;
    for (size_t i = 0; i < series->count; i++) {
        size_t slot = steps_slot_of(&series->samples[i]);
        count += slot && !is_seen[slot];
        is_seen[slot] = true;
    }
    free(is_seen);
    return count;
}

struct summary steps_summarise_samples(const struct series *series)
{
    double *values = mem_array(series->count, sizeof *values);
    size_t count = 0;
    for (size_t i = 0; i < series->count; i++)
        if (is_sound(series->samples[i].value))
            values[count++] = series->samples[i].value;
    struct summary summary = statistics_summarise(values, count);
    free(values);
    return summary;
}

struct tally {
    double sum;
    size_t count;
};

static struct tally *tally_ranks(const struct series *series, size_t skipped, size_t slots)
{
    struct tally *tallies = mem_array(slots, sizeof *tallies);
    const struct sample *samples = series->samples;
    for (size_t i = 0, step = 0; i < series->count; i++) {
        step += i && samples[i - 1].step != samples[i].step;
        if (step >= skipped && is_sound(samples[i].value)) {
            tallies[steps_slot_of(&samples[i])].sum += samples[i].value;
            tallies[steps_slot_of(&samples[i])].count++;
        }
    }
    return tallies;
}

struct straggler steps_find_straggler(const struct series *series, size_t skipped,
                                      bool lower_is_better)
{
    size_t slots = steps_count_slots(series);
    struct tally *tallies = tally_ranks(series, skipped, slots);
    double *speeds = mem_array(slots, sizeof *speeds); /* the slowest first */
    size_t count = 0;
    uint32_t slowest = NO_RANK;
    for (size_t slot = 1; slot < slots; slot++) {
        if (tallies[slot].count == 0 || (lower_is_better && tallies[slot].sum == 0))
            continue;
        double mean = tallies[slot].sum / (double)tallies[slot].count;
        double speed = lower_is_better ? 1 / mean : mean;
        bool is_slowest = count == 0 || speed < speeds[0];
        speeds[count++] = is_slowest ? speeds[0] : speed;
        speeds[0] = is_slowest ? speed : speeds[0];
        slowest = is_slowest ? (uint32_t)slot - 1 : slowest;
    }
    double share = count > 1 ? speeds[0] / statistics_median(speeds + 1, count - 1) : 1;
    free(speeds);
    free(tallies);
    return (struct straggler){share < LAGGING_SHARE ? slowest : NO_RANK, share};
}

static struct sample merge(const struct sample *samples, size_t count, bool is_per_rank,
                           double *values)
{
    struct sample merged = *samples;
    size_t sound = 0;
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        merged.time = samples[i].time > merged.time ? samples[i].time : merged.time;
        if (is_sound(samples[i].value))
            sum += values[sound++] = samples[i].value;
    }
    merged.value = is_per_rank && sound ? sum / (double)sound : statistics_median(values, sound);
    return merged;
}

void steps_merge(struct series *series, bool is_per_rank)
{
    struct sample *samples = series->samples;
    double *values = mem_array(series->count, sizeof *values);
    size_t count = 0;
    for (size_t first = 0, end = 0; first < series->count; first = end) {
        while (end < series->count && samples[end].step == samples[first].step)
            end++;
        samples[count++] = merge(samples + first, end - first, is_per_rank, values);
    }
    series->count = count;
    free(values);
}
