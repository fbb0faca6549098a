#include "control/launch/sampling.h"

#include "base/text.h"
#include "control/launch/internal.h"
#include "diagnose/slowness.h"

#include <stdlib.h>

#define FIRST_SAMPLE (SECOND / 2)
#define SHORTEST_INTERVAL (2 * SECOND)
#define INTERVAL_FOR_EACH_HOST ((millis)4)
#define SILENT_HOST (10 * SECOND)
/* A leak does not look steady in every sample. */
#define GROWTH_REMEMBERED (2 * MINUTE)
#define MEMORY_WARNING_INTERVAL (6 * HOUR)
/* Reading the Flight Recorders may take these shares of a rank's time and of one of a host's cores.
 * A suspect is looked at again sooner. */
#define SHORTEST_ARRIVALS_INTERVAL (3 * SECOND)
#define SUSPECT_INTERVAL (6 * SECOND)
enum { TIME_FOR_RANK_COST = 600, TIME_FOR_HOST_COST = 500 };
/* The controller holds the arrivals of all ranks at once. */
enum { ALL_ARRIVALS = 1 << 20, FEWEST_ARRIVALS = 64, MOST_ARRIVALS = 512 };

static const struct plan *plan_of(const struct sampling *sampling)
{
    return sampling->launch->plan;
}

char *sampling_describe_straggler(const struct sampling *sampling,
                                  const struct named_straggler *straggler)
{
    const struct rank_lag *lag = &sampling->lags[straggler->rank];
    double milliseconds = rank_lag_seconds(lag) * SECOND;
    return str_format("rank %u on %s is slow: the other ranks wait %.*f ms for it at a time, which "
                      "is %.0f%% of their time%s%s",
                      straggler->rank, plan_host_of(plan_of(sampling), straggler->rank),
                      milliseconds < 10, milliseconds, 100 * rank_lag_share(lag),
                      straggler->reason ? "; " : "", straggler->reason ? straggler->reason : "");
}

char *sampling_describe_growth(const struct sampling *sampling, size_t agent)
{
    static const char *const limits[] = {[MEMORY_LIMIT_HOST] = "fill the host's memory",
                                         [MEMORY_LIMIT_CGROUP] = "reach the limit of its cgroup",
                                         [MEMORY_LIMIT_ADDRESSES] = "reach the limit of ulimit -v"};
    const struct memory_growth *growth = &sampling->hosts[agent].growth;
    char *owner =
        growth->rank == NO_RANK ? str_copy("the job") : str_format("rank %u", growth->rank);
    str_replace(
        &owner,
        str_format("the memory of %s on %s grows by %s a minute; at that rate it will %s in "
                   "about %s",
                   owner, sampling->launch->hosts->items[agent].label,
                   text_size((uint64_t)(60 * growth->bytes_per_second)).text, limits[growth->limit],
                   duration_round(growth->time_left).text));
    return owner;
}

bool sampling_is_host_silent(const struct sampling *sampling, size_t agent)
{
    micros asked = sampling->hosts[agent].asked;
    return asked && (clock_micros() - asked) / 1000 > SILENT_HOST;
}

static void forget_caught_up(struct sampling *sampling)
{
    size_t kept = 0;
    for (size_t i = 0; i < sampling->straggler_count; i++) {
        struct named_straggler *named = &sampling->stragglers[i];
        if (sampling->lags[named->rank].is_straggler) {
            sampling->stragglers[kept++] = *named;
            continue;
        }
        if (named->was_announced)
            note(LEVEL_NEWS, "rank %u keeps up again", named->rank);
        free(named->reason);
    }
    sampling->straggler_count = kept;
}

/* Takes over the reason. */
static void name_straggler(struct sampling *sampling, uint32_t rank, char *reason)
{
    struct rank_lag *lag = &sampling->lags[rank];
    struct named_straggler *named = &sampling->stragglers[sampling->straggler_count++];
    lag->is_straggler = true;
    *named = (struct named_straggler){
        rank, reason,
        run_watch_may_warn(sampling->launch->request.run->watch, WARNING_OF_STRAGGLER)};
    char *message = sampling_describe_straggler(sampling, named);
    if (named->was_announced)
        launch_publish(sampling->launch, rank,
                       (struct run_event){.kind = EVENT_STRAGGLER,
                                          .message = message,
                                          .lag_ms = rank_lag_seconds(lag) * SECOND});
    free(message);
}

/* A straggler is named once its profile is there, so that the warning can say why. */
static void name_profiled(struct sampling *sampling)
{
    for (size_t i = 0; i < sampling->profiled.count; i += 2) {
        uint32_t rank = sampling->profiled.items[i];
        const struct rank_lag *lag = &sampling->lags[rank];
        const struct profile *profiles = &sampling->profiles[i];
        if (profiles->span_ms < SECOND || sampling->straggler_count == MOST_NAMED_STRAGGLERS)
            continue;
        char *reason = slowness_explain(&profiles[0], &profiles[1], rank_lag_share(lag));
        if (rank_lag_is_certain(lag, reason != NULL, clock_now()))
            name_straggler(sampling, rank, reason);
        else
            free(reason);
    }
}

/* The latest first. */
static void choose_suspects(struct sampling *sampling)
{
    const struct rank_lag *lags = sampling->lags;
    uint32_t suspects[MOST_SUSPECTS + 1];
    size_t count = 0;
    for (uint32_t rank = 0; rank < plan_of(sampling)->world_size; rank++) {
        if (lags[rank].is_straggler || !rank_lag_is_suspect(&lags[rank]) ||
            sampling->straggler_count == MOST_NAMED_STRAGGLERS)
            continue;
        size_t place = count;
        for (; place && rank_lag_share(&lags[suspects[place - 1]]) < rank_lag_share(&lags[rank]);
             place--)
            suspects[place] = suspects[place - 1];
        suspects[place] = rank;
        count += count < MOST_SUSPECTS;
    }
    numbers_free(&sampling->profiled);
    for (size_t i = 0; i < count; i++) {
        numbers_add(&sampling->profiled, suspects[i]);
        numbers_add(&sampling->profiled, lags[suspects[i]].punctual_peer);
    }
}

static void forget_round(struct sampling *sampling)
{
    for (size_t i = 0; i < sampling->answer_count; i++)
        arrivals_free(&sampling->answers[i].arrivals);
    free(sampling->answers);
    sampling->answers = NULL;
    sampling->answer_count = sampling->arrivals_round = 0;
    for (size_t i = 0; i < COUNT_OF(sampling->profiles); i++)
        profile_free(&sampling->profiles[i]);
}

static void close_round(struct sampling *sampling)
{
    micros longest = sampling->highest_rank_cost * TIME_FOR_RANK_COST;
    for (size_t i = 0; i < plan_of(sampling)->hosts_used; i++) {
        longest = max_millis(longest, sampling->hosts[i].cost * TIME_FOR_HOST_COST);
        sampling->hosts[i].cost = 0;
    }
    sampling->highest_rank_cost = 0;
    stragglers_take_round(sampling->lags, sampling->answers, sampling->answer_count, clock_now());
    forget_caught_up(sampling);
    name_profiled(sampling);
    choose_suspects(sampling);
    forget_round(sampling);
    millis affordable = longest / 1000;
    sampling->arrivals_interval =
        max_millis(sampling->profiled.count ? min_millis(affordable, SUSPECT_INTERVAL) : affordable,
                   SHORTEST_ARRIVALS_INTERVAL);
}

static void request_arrivals(struct sampling *sampling, struct sample_request *request)
{
    const struct plan *plan = plan_of(sampling);
    if (!sampling->lags)
        sampling->lags = mem_array(plan->world_size, sizeof *sampling->lags);
    sampling->arrivals_round = request->round;
    sampling->arrivals_asked = clock_now();
    request->most_arrivals = (uint32_t)min_size(
        max_size(ALL_ARRIVALS / plan->world_size, FEWEST_ARRIVALS), MOST_ARRIVALS);
    request->profiled = sampling->profiled;
    for (size_t i = 0; i < sampling->profiled.count; i++) {
        struct job_devices devices = plan_devices_of(plan, sampling->profiled.items[i]);
        const struct device *device = devices.count ? devices.items->device : NULL;
        strv_add(&request->devices, device && device->uuid ? device->uuid : "");
    }
}

static void on_due(EVENT_ARGS)
{
    struct sampling *sampling = context;
    struct launch *launch = sampling->launch;
    if (launch->request.state->phase != PHASE_RUNNING)
        return;
    if (sampling->arrivals_round)
        close_round(sampling);
    struct message message = {.type = MSG_SAMPLE, .sample.round = ++sampling->round};
    bool has_news = launch->last_collective > sampling->arrivals_asked;
    if (launch->last_collective && has_news && launch->plan->world_size > 1 &&
        clock_now() - sampling->arrivals_asked >= sampling->arrivals_interval)
        request_arrivals(sampling, &message.sample);
    for (size_t agent = 0; agent < launch->plan->hosts_used; agent++) {
        if (sampling->hosts[agent].asked || !launch->request.state->agents[agent].ranks_alive)
            continue;
        sampling->hosts[agent].asked = clock_micros();
        agent_send(launch->agents, agent, &message);
        agent_flush(launch->agents, agent);
    }
    strv_free(&message.sample.devices);
    timer_start(sampling->timer, sampling->interval);
}

struct sampling *sampling_create(struct launch *launch)
{
    const struct plan *plan = launch->plan;
    struct sampling *sampling = mem_array(1, sizeof *sampling);
    *sampling =
        (struct sampling){.launch = launch,
                          .timer = loop_timer(on_due, sampling),
                          .interval = max_millis((millis)plan->hosts_used * INTERVAL_FOR_EACH_HOST,
                                                 SHORTEST_INTERVAL),
                          .hosts = mem_array(launch->hosts->count, sizeof *sampling->hosts),
                          .usages = mem_array(plan->world_size, sizeof *sampling->usages)};
    timer_start(sampling->timer, sampling->interval - SHORTEST_INTERVAL + FIRST_SAMPLE);
    return sampling;
}

void sampling_destroy(struct sampling *sampling)
{
    if (!sampling)
        return;
    forget_round(sampling);
    for (size_t i = 0; i < sampling->straggler_count; i++)
        free(sampling->stragglers[i].reason);
    event_release(&sampling->timer);
    numbers_free(&sampling->profiled);
    free(sampling->hosts);
    free(sampling->usages);
    free(sampling->lags);
    free(sampling);
}

/* Hosts mostly leak alike, so one warning stands for all. */
static void warn_of_growth(struct sampling *sampling, size_t agent)
{
    const struct memory_growth *growth = &sampling->hosts[agent].growth;
    if (sampling->memory_warned_at &&
        clock_now() - sampling->memory_warned_at < MEMORY_WARNING_INTERVAL)
        return;
    sampling->memory_warned_at = clock_now();
    char *message = sampling_describe_growth(sampling, agent);
    launch_publish(sampling->launch, growth->rank,
                   (struct run_event){.kind = EVENT_MEMORY,
                                      .message = message,
                                      .host = sampling->launch->hosts->items[agent].label});
    free(message);
}

void sampling_note_sample(struct sampling *sampling, size_t agent, const struct sampled *sampled)
{
    struct launch *launch = sampling->launch;
    struct sampled_host *host = &sampling->hosts[agent];
    if (!host->asked)
        return;
    clock_offset_update(&host->clock, (struct clock_exchange){host->asked, sampled->heard,
                                                              sampled->answered, clock_micros()});
    host->asked = 0;
    for (const struct rank_usage *usage = sampled->usages; usage < sampled->usages + sampled->count;
         usage++) {
        if (!launch_runs_rank(launch, agent, usage->rank))
            continue;
        sampling->usages[usage->rank] = *usage;
        launch_note_memory(launch, usage->rank, usage->peak_mb);
    }
    double seconds_left = launch->request.run->watch->leader.progress.seconds_left;
    bool ends_sooner =
        seconds_left > 0 && seconds_left * SECOND < (double)sampled->growth.time_left;
    if (ends_sooner || !(sampled->growth.bytes_per_second > 0)) {
        if (clock_now() - host->growth_seen > GROWTH_REMEMBERED)
            host->growth = (struct memory_growth){0};
        return;
    }
    host->growth = sampled->growth;
    host->growth_seen = clock_now();
    if (!launch_runs_rank(launch, agent, host->growth.rank))
        host->growth.rank = NO_RANK;
    warn_of_growth(sampling, agent);
}

void sampling_note_arrivals(struct sampling *sampling, size_t agent, struct arrived *arrived)
{
    struct arrivals *arrivals = &arrived->arrivals;
    struct sampled_host *host = &sampling->hosts[agent];
    if (!sampling->arrivals_round || arrivals->round != sampling->arrivals_round)
        return;
    host->cost += arrivals->cost;
    sampling->highest_rank_cost = max_millis(sampling->highest_rank_cost, arrivals->cost);
    for (size_t i = 0; i < sampling->profiled.count; i++) {
        if (sampling->profiled.items[i] != arrivals->rank)
            continue;
        profile_free(&sampling->profiles[i]);
        sampling->profiles[i] = profile_copy(&arrived->profile);
    }
    if (arrivals->ages.count == 0)
        return;
    arrivals->now -= clock_offset_estimate(&host->clock);
    sampling->answers =
        mem_grow(sampling->answers, sampling->answer_count, sizeof *sampling->answers);
    sampling->answers[sampling->answer_count++] =
        (struct timed_arrivals){*arrivals, (uint32_t)agent, clock_offset_error(&host->clock)};
    *arrivals = (struct arrivals){0};
}
