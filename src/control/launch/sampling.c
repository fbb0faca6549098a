#include "control/launch/sampling.h"

#include "base/text.h"
#include "control/launch/internal.h"

#include <stdlib.h>

#define FIRST_SAMPLE (SECOND / 2)
#define SHORTEST_INTERVAL (2 * SECOND)
#define INTERVAL_FOR_EACH_HOST ((millis)4)
#define SILENT_HOST (10 * SECOND)
/* A leak does not look steady in every sample. */
#define GROWTH_REMEMBERED (2 * MINUTE)
#define MEMORY_WARNING_INTERVAL (6 * HOUR)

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

static void on_due(EVENT_ARGS)
{
    struct sampling *sampling = context;
    struct launch *launch = sampling->launch;
    if (launch->request.state->phase != PHASE_RUNNING)
        return;
    struct message message = {.type = MSG_SAMPLE};
    straggler_watch_advance(&sampling->stragglers, &message.sample);
    for (size_t agent = 0; agent < launch->plan->hosts_used; agent++) {
        if (sampling->hosts[agent].asked || !launch->request.state->agents[agent].ranks_alive)
            continue;
        sampling->hosts[agent].asked = clock_micros();
        agent_send(launch->agents, agent, &message);
        agent_flush(launch->agents, agent);
    }
    message_free(&message);
    timer_start(sampling->timer, sampling->interval);
}

struct sampling *sampling_create(struct launch *launch)
{
    const struct plan *plan = launch->plan;
    struct sampling *sampling = mem_array(1, sizeof *sampling);
    *sampling =
        (struct sampling){.launch = launch,
                          .stragglers.launch = launch,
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
    straggler_watch_free(&sampling->stragglers);
    event_release(&sampling->timer);
    free(sampling->hosts);
    free(sampling->usages);
    free(sampling);
}

/* Hosts mostly leak alike, so one warning stands for all. */
static void warn_of_growth(struct sampling *sampling, size_t agent)
{
    const struct memory_growth *growth = &sampling->hosts[agent].growth;
    if ((sampling->memory_warned_at &&
         clock_now() - sampling->memory_warned_at < MEMORY_WARNING_INTERVAL) ||
        !run_watch_may_warn(sampling->launch->request.run->watch, WARNING_OF_MEMORY))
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
    host->ranks_end_at_once = sampled->ranks_end_at_once;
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
