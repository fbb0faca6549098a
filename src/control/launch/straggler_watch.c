#include "control/launch/straggler_watch.h"

#include "control/launch/internal.h"
#include "diagnose/slowness.h"
#include "job/secrets.h"

#include <stdlib.h>

#define SHORTEST_INTERVAL (3 * SECOND)
#define SUSPECT_INTERVAL (6 * SECOND)
/* Reading the Flight Recorders may take one part in so many of a rank's time, and of one of a
 * host's cores. While there is a suspect, it may take a few times that. */
enum { TIME_FOR_RANK_COST = 600, TIME_FOR_HOST_COST = 500, MOST_HURRY = 4 };
/* The controller holds the arrivals of all ranks at once. */
enum { ALL_ARRIVALS = 1 << 20, FEWEST_ARRIVALS = 64, MOST_ARRIVALS = 512 };

char *straggler_watch_describe(const struct straggler_watch *watch,
                               const struct named_straggler *straggler)
{
    const struct rank_lag *lag = &watch->lags[straggler->rank];
    double milliseconds = rank_lag_seconds(lag) * SECOND;
    return str_format("rank %u on %s is slow: the other ranks wait %.*f ms for it at a time, which "
                      "is %.0f%% of their time%s%s",
                      straggler->rank, plan_host_of(watch->launch->plan, straggler->rank),
                      milliseconds < 10, milliseconds, 100 * rank_lag_share(lag),
                      straggler->reason ? "; " : "", straggler->reason ? straggler->reason : "");
}

static void forget_caught_up(struct straggler_watch *watch)
{
    size_t kept = 0;
    for (size_t i = 0; i < watch->named_count; i++) {
        struct named_straggler *named = &watch->named[i];
        if (watch->lags[named->rank].is_straggler) {
            watch->named[kept++] = *named;
            continue;
        }
        if (named->was_announced)
            note(LEVEL_NEWS, "rank %u keeps up again", named->rank);
        free(named->reason);
    }
    watch->named_count = kept;
}

/* Takes over the reason. */
static void name_straggler(struct straggler_watch *watch, uint32_t rank, char *reason)
{
    struct launch *launch = watch->launch;
    struct rank_lag *lag = &watch->lags[rank];
    struct named_straggler *named = &watch->named[watch->named_count++];
    lag->is_straggler = true;
    if (reason)
        secrets_mask_prose(&reason, &launch->job->secrets);
    *named = (struct named_straggler){
        rank, reason, run_watch_may_warn(launch->request.run->watch, WARNING_OF_STRAGGLER)};
    char *message = straggler_watch_describe(watch, named);
    if (named->was_announced)
        launch_publish(launch, rank,
                       (struct run_event){.kind = EVENT_STRAGGLER,
                                          .message = message,
                                          .lag_ms = rank_lag_seconds(lag) * SECOND});
    free(message);
}

/* A straggler is named once its profile is there, so that the warning can say why. */
static void name_suspects(struct straggler_watch *watch)
{
    for (const struct suspect *own = watch->suspects; own < watch->suspects + watch->suspect_count;
         own++) {
        const struct rank_lag *lag = &watch->lags[own->rank];
        if (own->own_profile.span_ms < SECOND || watch->named_count == MOST_NAMED_STRAGGLERS)
            continue;
        char *reason = slowness_explain(&own->own_profile, &own->peer_profile, rank_lag_share(lag));
        if (rank_lag_is_certain(lag, reason != NULL, clock_now()))
            name_straggler(watch, own->rank, reason);
        else
            free(reason);
    }
}

static void forget_round(struct straggler_watch *watch)
{
    for (size_t i = 0; i < watch->answer_count; i++)
        arrivals_free(&watch->answers[i].arrivals);
    free(watch->answers);
    for (size_t i = 0; i < watch->suspect_count; i++) {
        profile_free(&watch->suspects[i].own_profile);
        profile_free(&watch->suspects[i].peer_profile);
    }
    watch->answers = NULL;
    watch->answer_count = watch->suspect_count = 0;
    watch->is_round_open = false;
}

/* Those with the largest lags. */
static void choose_suspects(struct straggler_watch *watch)
{
    const struct rank_lag *lags = watch->lags;
    uint32_t ranks[MOST_SUSPECTS + 1];
    size_t count = 0;
    millis now = clock_now();
    for (uint32_t rank = 0; rank < watch->launch->plan->world_size; rank++) {
        if (lags[rank].is_straggler || !rank_lag_is_suspect(&lags[rank], now))
            continue;
        size_t place = count;
        for (; place && rank_lag_share(&lags[ranks[place - 1]]) < rank_lag_share(&lags[rank]);
             place--)
            ranks[place] = ranks[place - 1];
        ranks[place] = rank;
        count += count < MOST_SUSPECTS;
    }
    watch->suspect_count = watch->named_count < MOST_NAMED_STRAGGLERS ? count : 0;
    for (size_t i = 0; i < watch->suspect_count; i++)
        watch->suspects[i] =
            (struct suspect){.rank = ranks[i], .peer = lags[ranks[i]].punctual_peer};
}

static millis choose_interval(struct straggler_watch *watch)
{
    micros longest = watch->highest_rank_cost * TIME_FOR_RANK_COST;
    for (size_t i = 0; i < watch->launch->plan->hosts_used; i++) {
        longest = max_micros(longest, watch->host_costs[i] * TIME_FOR_HOST_COST);
        watch->host_costs[i] = 0;
    }
    watch->highest_rank_cost = 0;
    millis usual = max_millis(longest / 1000, SHORTEST_INTERVAL);
    return watch->suspect_count
               ? max_millis(min_millis(usual, SUSPECT_INTERVAL), usual / MOST_HURRY)
               : usual;
}

static void close_round(struct straggler_watch *watch)
{
    stragglers_take_round(watch->lags, watch->answers, watch->answer_count, clock_now());
    forget_caught_up(watch);
    name_suspects(watch);
    forget_round(watch);
    choose_suspects(watch);
    watch->interval = choose_interval(watch);
}

static void request_profile(const struct plan *plan, uint32_t rank, struct sample_request *request)
{
    struct job_devices devices = plan_devices_of(plan, rank);
    const struct device *device = devices.count ? devices.items->device : NULL;
    numbers_add(&request->profiled, rank);
    strv_add(&request->devices, device && device->uuid ? device->uuid : "");
}

void straggler_watch_advance(struct straggler_watch *watch, struct sample_request *request)
{
    const struct plan *plan = watch->launch->plan;
    if (watch->is_round_open)
        close_round(watch);
    if (plan->world_size < 2 || watch->launch->last_collective <= watch->asked ||
        clock_now() - watch->asked < watch->interval)
        return;
    if (!watch->lags) {
        watch->lags = mem_array(plan->world_size, sizeof *watch->lags);
        watch->host_costs = mem_array(plan->hosts_used, sizeof *watch->host_costs);
    }
    watch->is_round_open = true;
    watch->asked = clock_now();
    request->round = ++watch->round;
    request->most_arrivals = (uint32_t)min_size(
        max_size(ALL_ARRIVALS / plan->world_size, FEWEST_ARRIVALS), MOST_ARRIVALS);
    for (size_t i = 0; i < watch->suspect_count; i++) {
        request_profile(plan, watch->suspects[i].rank, request);
        request_profile(plan, watch->suspects[i].peer, request);
    }
}

void straggler_watch_note_answer(struct straggler_watch *watch, size_t agent,
                                 const struct clock_offset *clock, struct arrivals_answer *answer)
{
    struct arrivals *arrivals = &answer->arrivals;
    if (!watch->is_round_open || arrivals->round != watch->round)
        return;
    watch->host_costs[agent] += arrivals->cost;
    watch->highest_rank_cost = max_micros(watch->highest_rank_cost, arrivals->cost);
    for (struct suspect *own = watch->suspects; own < watch->suspects + watch->suspect_count;
         own++) {
        if (own->rank != arrivals->rank && own->peer != arrivals->rank)
            continue;
        struct profile *profile =
            own->rank == arrivals->rank ? &own->own_profile : &own->peer_profile;
        profile_free(profile);
        *profile = profile_copy(&answer->profile);
    }
    if (arrivals->ages.count == 0)
        return;
    arrivals->now -= clock_offset_estimate(clock);
    watch->answers = mem_grow(watch->answers, watch->answer_count, sizeof *watch->answers);
    watch->answers[watch->answer_count++] =
        (struct timed_arrivals){*arrivals, (uint32_t)agent, clock_offset_error(clock)};
    *arrivals = (struct arrivals){0};
}

void straggler_watch_free(struct straggler_watch *watch)
{
    forget_round(watch);
    for (size_t i = 0; i < watch->named_count; i++)
        free(watch->named[i].reason);
    free(watch->lags);
    free(watch->host_costs);
}
