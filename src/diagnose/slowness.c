#include "diagnose/slowness.h"

#include "base/statistics.h"
#include "base/text.h"

/* A cause must account for this much of the lag, and of the time. */
#define EXPLAINED_SHARE 0.5
#define LEAST_SHARE 0.04
/* In standard errors, for what is only sampled. */
#define SURE_SCORE 3.0

struct comparison {
    const struct profile *slow;
    const struct profile *punctual;
    double least_excess;
};

static double divide(uint32_t part, uint32_t whole)
{
    return whole ? (double)part / whole : 0;
}

static bool explains_by_time(const struct comparison *both, uint32_t slow_ms, uint32_t punctual_ms)
{
    return divide(slow_ms, both->slow->span_ms) - divide(punctual_ms, both->punctual->span_ms) >=
           both->least_excess;
}

/* Returns the excess share of the time, or 0 if that explains too little. */
static double excess_by_samples(const struct comparison *both, uint32_t slow, uint32_t punctual)
{
    uint32_t samples = both->slow->samples;
    uint32_t others = both->punctual->samples;
    double own = divide(slow, samples);
    double usual = divide(punctual, others);
    if (!samples || !others || own - usual < both->least_excess)
        return 0;
    double variance = (own * (1 - own) / samples) + (usual * (1 - usual) / others);
    return (own - usual) * (own - usual) > SURE_SCORE * SURE_SCORE * variance ? own - usual : 0;
}

static uint32_t count_samples_at(const struct profile *profile, const char *place)
{
    for (size_t i = 0; i < min_size(profile->places.count, profile->place_samples.count); i++)
        if (text_equal(profile->places.items[i], place))
            return profile->place_samples.items[i];
    return 0;
}

static char *explain_by_place(const struct comparison *both)
{
    const char *place = NULL;
    double most = 0;
    for (size_t i = 0; i < both->slow->places.count; i++) {
        const char *own = both->slow->places.items[i];
        double excess = excess_by_samples(both, count_samples_at(both->slow, own),
                                          count_samples_at(both->punctual, own));
        place = excess > most ? own : place;
        most = excess > most ? excess : most;
    }
    return place ? str_format("it spends %.0f%% more of the time at %s than a rank that is on time",
                              100 * most, place)
                 : NULL;
}

static char *describe(const char *words, double share)
{
    return str_format("%s for %.0f%% of the time", words, 100 * share);
}

/* The order matters: a throttled process also waits for a core, and a data loader also does I/O. */
char *slowness_explain(const struct profile *slow, const struct profile *punctual, double lag_share)
{
    struct comparison both = {slow, punctual, max_real(EXPLAINED_SHARE * lag_share, LEAST_SHARE)};
    if (slow->slowed_device && !punctual->slowed_device)
        return str_format("its GPU is slowed %s", slow->slowed_device);
    if (explains_by_time(&both, slow->throttled_ms, punctual->throttled_ms))
        return describe(
            "its cgroup is throttled by a limit on CPU time",
            divide((uint32_t)min_size(slow->throttled_ms, slow->span_ms), slow->span_ms));
    if (explains_by_time(&both, slow->collecting_ms, punctual->collecting_ms))
        return describe("it is in Python's garbage collector",
                        divide(slow->collecting_ms, slow->span_ms));
    if (explains_by_time(&both, slow->core_wait_ms, punctual->core_wait_ms))
        return describe("it waits for a core", divide(slow->core_wait_ms, slow->span_ms));
    if (excess_by_samples(&both, slow->loader_samples, punctual->loader_samples) > 0)
        return describe("it is in its data loader", divide(slow->loader_samples, slow->samples));
    if (excess_by_samples(&both, slow->io_samples, punctual->io_samples) > 0)
        return describe("it waits for I/O", divide(slow->io_samples, slow->samples));
    return explain_by_place(&both);
}
