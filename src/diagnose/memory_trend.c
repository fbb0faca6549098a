#include "diagnose/memory_trend.h"

#include <string.h>

/* Each scale's periods are 8 times as long as those of the one before. */
#define SHORTEST_PERIOD (3 * SECOND)
enum { SCALE_SHIFT = 3, REACH_IN_TRAINING = 100, REACH_BEFORE_TRAINING = 10 };
/* A job counts as training for so long after it has shown a step or a collective. */
#define RECENT_PROGRESS (10 * MINUTE)
/* A start has a barrier or two, and a bar for loading the model. */
enum { LEAST_ADVANCES = 5 };
/* Growth whose second half is slower than this is levelling off. */
#define LEAST_LATE_RATE 0.9

static void add_to_scale(struct trend_scale *scale, millis length, struct trend_period use)
{
    if (scale->count && use.time - scale->open_since < length) {
        struct trend_period *open = &scale->periods[scale->count - 1];
        *open = use.bytes < open->bytes ? use : *open;
        return;
    }
    if (scale->count > TREND_PERIODS)
        memmove(scale->periods, scale->periods + 1, --scale->count * sizeof *scale->periods);
    scale->periods[scale->count++] = use;
    scale->open_since = use.time;
}

void memory_trend_add(struct memory_trend *trend, millis now, uint64_t bytes)
{
    for (unsigned i = 0; i < TREND_SCALES; i++)
        add_to_scale(&trend->scales[i], SHORTEST_PERIOD << (SCALE_SHIFT * i),
                     (struct trend_period){now, bytes, trend->peak});
    trend->peak = bytes > trend->peak ? bytes : trend->peak;
}

static double find_rate(const struct trend_period *from, const struct trend_period *to)
{
    return (double)(to->bytes - from->bytes) * SECOND / (double)(to->time - from->time);
}

double memory_trend_rate(const struct memory_trend *trend, unsigned scale)
{
    const struct trend_period *periods = trend->scales[scale].periods;
    const struct trend_period *last = &periods[TREND_PERIODS - 1];
    const struct trend_period *middle = &periods[TREND_PERIODS / 2];
    /* Memory that only returns to where it has been before is swinging. */
    if (trend->scales[scale].count <= TREND_PERIODS || last->bytes <= periods->earlier_peak)
        return 0;
    for (const struct trend_period *period = periods; period <= last; period++)
        if (period[1].bytes <= period->bytes)
            return 0;
    double rate = find_rate(middle, last);
    return rate >= LEAST_LATE_RATE * find_rate(periods, middle) ? find_rate(periods, last) : 0;
}

bool training_signs_add(struct training_signs *signs, millis last_progress, millis now)
{
    signs->advances += last_progress > signs->last_progress && signs->advances < LEAST_ADVANCES;
    signs->last_progress = last_progress;
    return signs->advances == LEAST_ADVANCES && now - last_progress < RECENT_PROGRESS;
}

struct growth memory_trend_project(const struct memory_trend *trend, uint64_t room,
                                   bool is_training)
{
    for (unsigned scale = 0; scale < TREND_SCALES; scale++) {
        const struct trend_period *periods = trend->scales[scale].periods;
        double rate = memory_trend_rate(trend, scale);
        double reach = (double)(periods[TREND_PERIODS - 1].time - periods->time) / SECOND *
                       (is_training ? REACH_IN_TRAINING : REACH_BEFORE_TRAINING);
        if (rate > 0 && (double)room < rate * reach)
            return (struct growth){rate, (millis)((double)room / rate * SECOND), scale};
    }
    return (struct growth){0};
}
