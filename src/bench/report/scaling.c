#include "bench/report/scaling.h"

#include "base/text.h"
#include "bench/report/families.h"

#include <math.h>
#include <stdlib.h>

#define NOISY_SPREAD 0.05
#define SUSPICIOUS_EFFICIENCY 1.25

static const struct comparison no_comparison = {NAN, {NAN, NAN}};

static bool are_one_kind(const struct metric *a, const struct metric *b)
{
    return text_equal(a->unit, b->unit) && text_equal(a->reader, b->reader) &&
           a->lower_is_better == b->lower_is_better;
}

static void flag_straggler(struct report_data_case *own)
{
    const struct measured_run *worst = NULL;
    size_t count = 0;
    for (const struct measured_run *run = own->runs; run < own->runs + own->run_count; run++)
        if (!run->metric.problem && run->metric.straggler.rank != NO_RANK &&
            (!worst || run->metric.straggler.share < worst->metric.straggler.share))
            worst = run;
    for (size_t i = 0; worst && i < own->run_count; i++)
        count += !own->runs[i].metric.problem &&
                 own->runs[i].metric.straggler.rank == worst->metric.straggler.rank;
    if (worst)
        strv_printf(&own->flags, "rank %u%s%s lags by %.0f%% in %zu of %zu",
                    worst->metric.straggler.rank, worst->lagging_host ? " on " : "",
                    worst->lagging_host ? worst->lagging_host : "",
                    100 * (1 - worst->metric.straggler.share), count, own->summary.count);
}

static void summarise(struct report_data_case *own)
{
    double *values = mem_array(own->run_count, sizeof *values);
    size_t count = 0;
    size_t unsound = 0;
    size_t restarted = 0;
    for (size_t i = 0; i < own->run_count; i++) {
        struct metric *metric = &own->runs[i].metric;
        if (!metric->problem && own->typical && !are_one_kind(metric, own->typical))
            metric_reject(
                metric,
                str_format("its figure is from %s, and its repeats' from %s; choose with --reader",
                           metric->reader, own->typical->reader));
        if (metric->problem)
            continue;
        own->typical = own->typical ? own->typical : metric;
        values[count++] = metric->value;
        unsound += metric->unsound_count;
        restarted += own->runs[i].has_restarted;
    }
    own->summary = statistics_summarise(values, count);
    own->speedup = own->change = no_comparison;
    own->efficiency = own->baseline_median = NAN;
    if (own->summary.spread > NOISY_SPREAD)
        strv_add(&own->flags, "noisy");
    flag_straggler(own);
    if (unsound)
        strv_printf(&own->flags, "%zu sample%s left out as no number", unsound,
                    text_plural(unsound));
    if (restarted)
        strv_printf(&own->flags, "%zu restarted", restarted);
    if (own->pending)
        strv_printf(&own->flags, "%zu not run yet", own->pending);
    if (own->is_resumed)
        strv_add(&own->flags, "resumed");
    free(values);
}

static struct comparison compare(const struct report_data_case *own,
                                 const struct report_data_case *other)
{
    bool is_time = own->typical->lower_is_better;
    const struct summary *top = is_time ? &other->summary : &own->summary;
    const struct summary *bottom = is_time ? &own->summary : &other->summary;
    return (struct comparison){top->median / bottom->median,
                               own == other ? no_comparison.interval
                                            : statistics_ratio_interval(top, bottom)};
}

/* An insertion sort keeps the order in which families, and cases of one size, were met. */
static void arrange(struct report_data *data)
{
    struct report_data_case *cases = data->cases;
    for (size_t i = 1; i < data->count; i++) {
        struct report_data_case moved = cases[i];
        size_t place = i;
        while (place && !text_equal(cases[place - 1].family, moved.family))
            place--;
        if (place == 0)
            continue;
        while (place && text_equal(cases[place - 1].family, moved.family) &&
               report_data_size(cases[place - 1].extent) > report_data_size(moved.extent))
            place--;
        memmove(cases + place + 1, cases + place, (i - place) * sizeof moved);
        cases[place] = moved;
    }
}

static bool can_be_compared(const struct report_data_case *a, const struct report_data_case *b)
{
    return a->typical && b->typical && report_data_size(a->extent) && report_data_size(b->extent) &&
           text_equal(a->family, b->family) && are_one_kind(a->typical, b->typical) &&
           text_equal(report_data_size_noun(a->extent), report_data_size_noun(b->extent));
}

void scaling_work_out(struct report_data *data)
{
    arrange(data);
    for (struct report_data_case *own = data->cases; own < data->cases + data->count; own++) {
        summarise(own);
        for (const struct report_data_case *other = data->cases; other <= own && !own->base;
             other++)
            own->base = can_be_compared(own, other) ? other : NULL;
        if (!own->base)
            continue;
        own->speedup = compare(own, own->base);
        own->efficiency = own->speedup.ratio * report_data_size(own->base->extent) /
                          report_data_size(own->extent);
        if (own->efficiency > SUSPICIOUS_EFFICIENCY)
            strv_add(&own->flags, "beyond the ideal: check the sizes");
        /* A line does not say whether a step does more work in a larger job. */
        if (own != own->base && text_equal(own->typical->reader, "steps") &&
            strstr(own->typical->unit, "step"))
            strv_add(&own->flags, "holds only if the global batch is fixed");
    }
}

static struct report_data_case *find_namesake(const struct report_data *data,
                                              const struct report_data *baseline,
                                              const struct report_data_case *old)
{
    for (size_t i = 0; i < data->count; i++)
        if (text_equal(data->cases[i].name, old->name))
            return &data->cases[i];
    for (size_t i = 0; data->sweeps && i < data->count; i++)
        if (families_match_params(&data->cases[i], old))
            return &data->cases[i];
    return data->count == 1 && baseline->count == 1 ? data->cases : NULL;
}

static double best_against_worst(const struct report_data_case *own,
                                 const struct report_data_case *old)
{
    return own->typical->lower_is_better ? old->summary.most / own->summary.least
                                         : own->summary.most / old->summary.least;
}

/* A slowdown is real if its interval excludes a ratio of 1, or if it holds for every pair
 * of runs. */
static void weigh_change(struct report_data *data, struct report_data_case *own,
                         const struct report_data_case *old, double tolerance)
{
    if (!own || !own->typical) {
        strv_printf(&data->slowdowns, "%s has a figure only in the baseline", old->name);
    } else if (!are_one_kind(own->typical, old->typical) ||
               report_data_size(own->extent) != report_data_size(old->extent)) {
        strv_printf(&data->slowdowns, "%s has another size or kind of figure in the baseline",
                    old->name);
    } else {
        own->baseline_median = old->summary.median;
        own->change = compare(own, old);
        bool seems_slower = own->change.ratio < 1 - tolerance;
        own->is_slower = seems_slower && (own->change.interval.high < 1 ||
                                          best_against_worst(own, old) < 1 - tolerance);
        if (seems_slower && !own->is_slower)
            strv_add(&own->flags, "perhaps slower: repeat more");
    }
    if (own && own->is_slower) {
        strv_add(&own->flags, "slower");
        strv_printf(&data->slowdowns, "%s is %.1f%% slower than the baseline", own->name,
                    100 * (1 - own->change.ratio));
    }
}

int scaling_compare(struct report_data *data, const struct report_data *baseline, double tolerance,
                    struct error *err)
{
    size_t pairs = 0;
    for (const struct report_data_case *old = baseline->cases;
         old < baseline->cases + baseline->count; old++) {
        struct report_data_case *own = find_namesake(data, baseline, old);
        if (old->typical)
            weigh_change(data, own, old, tolerance);
        pairs += own && old->typical;
    }
    data->has_baseline = true;
    return pairs ? 0
                 : fail(err, "no case has a figure and the same name in the baseline; compare the "
                             "names in 'rankrun report' of each");
}
