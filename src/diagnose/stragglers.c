#include "diagnose/stragglers.h"

#include "base/statistics.h"

#include <stdlib.h>

enum {
    FEWEST_BURSTS = 4, /* in a window */
    FEWEST_LATE_WINDOWS = 2,
    WINDOWS_TO_CLEAR = 3,
};
#define OLDEST_ARRIVAL (120 * MICROS_PER_SECOND)
/* A streak lasts while a rank's lag stays above the first share, and is suspect from the second. */
#define LATE_SHARE 0.025
#define SUSPECT_SHARE 0.04
#define LONGEST_SUSPICION MINUTE
/* The scheduler's own jitter is below this. */
#define LEAST_LAG 0.001
/* In standard errors. */
#define SUSPECT_SCORE 2.0
#define SURE_SCORE 5.0
/* The forward pass, which has no collective, takes at least this share of a step. */
#define LONG_GAPS_SHARE 0.25
/* Older bursts count for less beyond this, so that the figures follow a change. */
#define REMEMBERED_SECONDS 120
#define REMEMBERED_BURSTS 50

/* The collectives of one process group that every member has reported. */
struct group {
    const struct timed_arrivals *members;
    size_t size;
    uint32_t first; /* the number of the first such collective */
    size_t count;
    bool has_durations;
    double *times;  /* when each began, in seconds */
    double *lowers; /* the lower and upper median of the arrivals at each */
    double *uppers;
};

static uint32_t end_of(const struct arrivals *arrivals)
{
    return arrivals->first + (uint32_t)arrivals->ages.count;
}

static double find_time(const struct group *group, size_t member, size_t index)
{
    const struct arrivals *arrivals = &group->members[member].arrivals;
    micros time = arrivals->now - arrivals->ages.items[group->first + index - arrivals->first];
    return (double)(time - group->members->arrivals.now) / MICROS_PER_SECOND;
}

/* A collective ends on all GPUs at once, so it is shortest on the GPU that came last. */
static double find_arrival(const struct group *group, size_t member, size_t index)
{
    const struct arrivals *arrivals = &group->members[member].arrivals;
    return group->has_durations
               ? -(double)arrivals->durations.items[group->first + index - arrivals->first] /
                     MICROS_PER_SECOND
               : find_time(group, member, index);
}

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

static void find_common_collectives(struct group *group)
{
    uint32_t end = UINT32_MAX;
    group->has_durations = true;
    for (size_t i = 0; i < group->size; i++) {
        const struct arrivals *arrivals = &group->members[i].arrivals;
        group->first = arrivals->first > group->first ? arrivals->first : group->first;
        end = end_of(arrivals) < end ? end_of(arrivals) : end;
        group->has_durations =
            group->has_durations && arrivals->durations.count == arrivals->ages.count;
    }
    const struct arrivals *one = &group->members->arrivals;
    while (group->first + (4 * FEWEST_BURSTS) < end &&
           one->ages.items[group->first - one->first] > OLDEST_ARRIVAL)
        group->first++;
    group->count = end > group->first ? end - group->first : 0;
}

static void find_medians(struct group *group)
{
    double *values = mem_array(group->size, sizeof *values);
    for (size_t index = 0; index < group->count; index++) {
        for (size_t i = 0; i < group->size; i++)
            values[i] = find_arrival(group, i, index);
        qsort(values, group->size, sizeof *values, by_value);
        group->lowers[index] = values[(group->size - 1) / 2];
        group->uppers[index] = values[group->size / 2];
        group->times[index] =
            group->has_durations ? find_time(group, 0, index) : group->lowers[index];
    }
    free(values);
}

/* The shortest gap that ends a burst. A long pause passes for the end of one long step, so nothing
 * is judged until that pause is a small share of the time. The opposite error would count one wait
 * once for each bucket. */
static double find_long_gap(const struct group *group)
{
    size_t count = group->count - 1;
    double *gaps = mem_array(count, sizeof *gaps);
    for (size_t i = 0; i < count; i++)
        gaps[i] = group->times[i + 1] - group->times[i];
    qsort(gaps, count, sizeof *gaps, by_value);
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += gaps[i];
    double covered = gaps[--count];
    while (count && covered < LONG_GAPS_SHARE * total)
        covered += gaps[--count];
    double gap = gaps[count] / 2;
    free(gaps);
    return gap;
}

/* The member's lag behind the others' median, at the burst's collective where the two
 * differ most. */
static double find_lag(const struct group *group, size_t member, size_t first, size_t end)
{
    double lag = 0;
    for (size_t index = first; index < end; index++) {
        double arrival = find_arrival(group, member, index);
        double own =
            arrival - (arrival > group->lowers[index] ? group->lowers : group->uppers)[index];
        lag = own * own > lag * lag ? own : lag;
    }
    return lag;
}

static void add_burst(struct lag_sums *sums, double lag, double time, double clock_error)
{
    double ratio = max_real(min_real(lag / time, 1), -1);
    sums->count++;
    sums->lag += (float)lag;
    sums->clock_error += (float)clock_error;
    sums->time += (float)time;
    sums->ratio += (float)ratio;
    sums->ratio_squared += (float)(ratio * ratio);
}

/* Returns 0 where all members share a clock. */
static double find_usual_clock_error(const struct group *group)
{
    bool has_several_hosts = false;
    double sum = 0;
    for (size_t i = 0; i < group->size; i++) {
        has_several_hosts = has_several_hosts || group->members[i].host != group->members->host;
        sum += (double)group->members[i].clock_error / MICROS_PER_SECOND;
    }
    return has_several_hosts && !group->has_durations ? sum / (double)group->size : 0;
}

/* The first burst may lack its start, and the last its end. */
static void count_bursts(const struct group *group, struct rank_lag *lags)
{
    double long_gap = find_long_gap(group);
    double usual_error = find_usual_clock_error(group);
    size_t first = 0;
    for (size_t end = 1; end < group->count; end++) {
        if (group->times[end] - group->times[end - 1] <= long_gap)
            continue;
        double time = group->times[end] - group->times[first];
        for (size_t i = 0; first && time > 0 && i < group->size; i++) {
            struct rank_lag *lag = &lags[group->members[i].arrivals.rank];
            double own_error = (double)group->members[i].clock_error / MICROS_PER_SECOND;
            if (group->first + first <= lag->counted_through)
                continue;
            add_burst(&lag->window, find_lag(group, i, first, end), time,
                      usual_error > 0 ? usual_error + own_error : 0);
            lag->counted_through = group->first + (uint32_t)end - 1;
        }
        first = end;
    }
}

static bool exceeds_chance(const struct lag_sums *sums, double score)
{
    double mean = sums->ratio / sums->count;
    double variance = (sums->ratio_squared - (mean * sums->ratio)) / (sums->count - 1);
    return mean > 0 && mean * mean * sums->count > score * score * variance;
}

static bool is_late(const struct lag_sums *sums, double share)
{
    double sure_lag = sums->lag - sums->clock_error;
    return sure_lag >= share * sums->time && sure_lag >= LEAST_LAG * sums->count &&
           sums->ratio >= LATE_SHARE * sums->count;
}

static struct lag_sums add_sums(struct lag_sums old, struct lag_sums new)
{
    float weight = old.time > REMEMBERED_SECONDS && old.count > REMEMBERED_BURSTS ? 0.5F : 1;
    return (struct lag_sums){(weight * old.count) + new.count,
                             (weight * old.lag) + new.lag,
                             (weight * old.clock_error) + new.clock_error,
                             (weight * old.time) + new.time,
                             (weight * old.ratio) + new.ratio,
                             (weight * old.ratio_squared) + new.ratio_squared};
}

static void judge_window(struct rank_lag *lag, millis now)
{
    struct lag_sums window = lag->window;
    lag->window = (struct lag_sums){0};
    lag->has_share = true;
    lag->share = window.lag / window.time;
    lag->punctual_windows = is_late(&window, LATE_SHARE) ? 0 : lag->punctual_windows + 1;
    if (lag->streak_windows == 0) {
        lag->streak = (struct lag_sums){0};
        lag->streak_began = now - (millis)(window.time * SECOND);
    }
    lag->streak = add_sums(lag->streak, window);
    bool goes_on = is_late(&lag->streak, LATE_SHARE) && lag->punctual_windows < WINDOWS_TO_CLEAR;
    lag->streak_windows = goes_on ? lag->streak_windows + 1 : 0;
    lag->is_straggler = lag->is_straggler && goes_on;
}

/* Where the ranks take turns at being late, as on shared cores, each is late on average. So only a
 * rank's lag beyond the median lag counts. */
static void subtract_usual_lag(const struct group *group, struct rank_lag *lags)
{
    double *shares = mem_array(2 * group->size, sizeof *shares);
    double *ratios = shares + group->size;
    for (size_t i = 0; i < group->size; i++) {
        const struct lag_sums *window = &lags[group->members[i].arrivals.rank].window;
        shares[i] = window->lag / window->time;
        ratios[i] = window->ratio / window->count;
    }
    float share = (float)max_real(statistics_median(shares, group->size), 0);
    float ratio = (float)max_real(statistics_median(ratios, group->size), 0);
    free(shares);
    for (size_t i = 0; i < group->size; i++) {
        struct lag_sums *window = &lags[group->members[i].arrivals.rank].window;
        window->lag -= share * window->time;
        window->ratio_squared += ratio * ((window->count * ratio) - (2 * window->ratio));
        window->ratio -= ratio * window->count;
    }
}

static void take_group(struct group group, struct rank_lag *lags, millis now)
{
    /* A group that has been made anew counts from the start again, perhaps under its old name. */
    for (size_t i = 0; i < group.size; i++) {
        const struct arrivals *arrivals = &group.members[i].arrivals;
        struct rank_lag *lag = &lags[arrivals->rank];
        if (lag->group != arrivals->group || lag->counted_through >= end_of(arrivals))
            lag->counted_through = 0;
        lag->group = arrivals->group;
    }
    find_common_collectives(&group);
    if (group.count < 2)
        return;
    group.times = mem_array(3 * group.count, sizeof *group.times);
    group.lowers = group.times + group.count;
    group.uppers = group.lowers + group.count;
    find_medians(&group);
    count_bursts(&group, lags);
    free(group.times);
    for (size_t i = 0; i < group.size; i++)
        if (lags[group.members[i].arrivals.rank].window.count < (float)FEWEST_BURSTS)
            return;
    subtract_usual_lag(&group, lags);
    uint32_t earliest = group.members->arrivals.rank;
    for (size_t i = 0; i < group.size; i++) {
        uint32_t rank = group.members[i].arrivals.rank;
        judge_window(&lags[rank], now);
        earliest = lags[rank].share < lags[earliest].share ? rank : earliest;
    }
    for (size_t i = 0; i < group.size; i++) {
        struct rank_lag *lag = &lags[group.members[i].arrivals.rank];
        if (lag->streak_windows <= 1)
            lag->punctual_peer = earliest;
    }
}

static int by_group(const void *left, const void *right)
{
    uint64_t a = ((const struct timed_arrivals *)left)->arrivals.group;
    uint64_t b = ((const struct timed_arrivals *)right)->arrivals.group;
    return (a > b) - (a < b);
}

void stragglers_take_round(struct rank_lag *lags, struct timed_arrivals *answers, size_t count,
                           millis now)
{
    if (count)
        qsort(answers, count, sizeof *answers, by_group);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && answers[end].arrivals.group == answers[first].arrivals.group)
            end++;
        if (end - first > 1)
            take_group((struct group){.members = answers + first, .size = end - first}, lags, now);
    }
}

/* A small lag may last for the whole run, and a profile must not. */
bool rank_lag_is_suspect(const struct rank_lag *lag, millis now)
{
    if (now - lag->streak_began > LONGEST_SUSPICION)
        return rank_lag_is_certain(lag, true, now);
    return lag->streak_windows && is_late(&lag->streak, SUSPECT_SHARE) &&
           exceeds_chance(&lag->streak, SUSPECT_SCORE);
}

/* A core of a shared machine is often a tenth slower than the next for some seconds, for no reason
 * that can be seen from within. So a lag without a reason must be larger, or last longer. */
bool rank_lag_is_certain(const struct rank_lag *lag, bool is_explained, millis now)
{
    static const struct {
        bool needs_reason;
        double share;
        millis length;
    } rules[] = {{true, 0.05, 12 * SECOND},
                 {false, 0.25, 12 * SECOND},
                 {false, 0.08, 40 * SECOND},
                 {false, 0.05, 5 * MINUTE}};
    if (lag->streak_windows < FEWEST_LATE_WINDOWS || lag->punctual_windows ||
        !exceeds_chance(&lag->streak, SURE_SCORE))
        return false;
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if ((is_explained || !rules[i].needs_reason) && is_late(&lag->streak, rules[i].share) &&
            now - lag->streak_began >= rules[i].length)
            return true;
    return false;
}

double rank_lag_seconds(const struct rank_lag *lag)
{
    return lag->streak.lag / lag->streak.count;
}

double rank_lag_share(const struct rank_lag *lag)
{
    return lag->streak.lag / lag->streak.time;
}
