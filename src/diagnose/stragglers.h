/* Finds the ranks that the others wait for, from when each rank has entered the same collectives.
 *
 * Collectives that follow each other closely, as DistributedDataParallel's buckets do, form a
 * burst. The ranks wait for each other once in a burst, so a burst gives each rank one lag. A rank
 * is named when its lag has stayed a sizeable share of the time, and chance does not
 * explain that. */
#pragma once

#include "link/message.h"

/* One rank's answer in a round, by the controller's clock. */
struct timed_arrivals {
    struct arrivals arrivals;
    uint32_t host;
    micros clock_error; /* how far that host's times may be off */
};

struct lag_sums {
    float count; /* of bursts */
    float lag;   /* in seconds, like the next two */
    float clock_error;
    float time;
    float ratio; /* of each burst's lag to its time */
    float ratio_squared;
};

/* Zeroed at first. */
struct rank_lag {
    uint64_t group;
    uint32_t counted_through; /* the last collective of that group that the sums hold */
    uint32_t punctual_peer;   /* a rank of its group that was not late */
    struct lag_sums window;   /* still too few bursts to judge */
    struct lag_sums streak;   /* the windows since it was last on time */
    millis streak_began;
    uint32_t streak_windows;
    uint32_t punctual_windows; /* in a row */
    bool is_straggler; /* the caller sets this on naming the rank; it ends with the streak */
    bool has_share;
    float share; /* of the time, by which it was late in the last window; below 0 if early */
};

/* Takes one round's answers, which it reorders. `lags` has one for each rank of the job. */
void stragglers_take_round(struct rank_lag *lags, struct timed_arrivals *answers, size_t count,
                           millis now);
/* Whether the rank has been late for long enough to be worth a profile. */
bool rank_lag_is_suspect(const struct rank_lag *lag, millis now);
/* Whether to warn of the rank. `is_explained` says that the rank's profile shows a reason. */
bool rank_lag_is_certain(const struct rank_lag *lag, bool is_explained, millis now);
/* Only for a suspect: the mean lag in a burst, and the lag's share of the time. */
double rank_lag_seconds(const struct rank_lag *lag);
double rank_lag_share(const struct rank_lag *lag);
