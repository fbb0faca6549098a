/* The rows that top shows, from the latest samples. The odd ones come first, and only as many as a
 * screen can hold are sent, so the answer is small whatever the job's size. */
#include "control/run/internal.h"

#include "control/launch/sampling.h"

#include <stdlib.h>

enum { MOST_ROWS = 128 };

/* The first that applies is shown, and an earlier one sorts first. */
enum oddity {
    ODDITY_BREAKPOINT,
    ODDITY_SILENT_HOST,
    ODDITY_STALL,
    ODDITY_STOPPED,
    ODDITY_BAD_LOSS,
    ODDITY_SLOW,
    ODDITY_MEMORY,
    ODDITY_ENDED,
    ODDITY_NONE
};

static const char *const oddity_words[] = {[ODDITY_BREAKPOINT] = "at a breakpoint",
                                           [ODDITY_SILENT_HOST] = "host is silent",
                                           [ODDITY_STALL] = "holds others up",
                                           [ODDITY_STOPPED] = "stopped",
                                           [ODDITY_BAD_LOSS] = "NaN loss",
                                           [ODDITY_SLOW] = "slow",
                                           [ODDITY_MEMORY] = "memory grows",
                                           [ODDITY_ENDED] = "ended",
                                           [ODDITY_NONE] = NULL};

/* Of one rank, or of all the ranks on one host. */
struct row {
    const struct launch *launch;
    size_t order;
    uint32_t rank; /* the first */
    uint32_t rank_count;
    enum oddity oddity;
    bool has_usage;
    bool has_lag;
    uint32_t cpu_percent;
    uint32_t memory_mb;
    float lag_share; /* the highest */
    millis last_output;
};

static bool is_at_breakpoint(const struct run *run, size_t launch, uint32_t rank)
{
    const struct breakpoints *breakpoints = run->shared.breakpoints;
    return breakpoints_index_of(breakpoints, launch, rank) < breakpoints->count;
}

static enum oddity find_oddity(const struct run *run, size_t index, uint32_t rank)
{
    const struct launch *launch = run->launches[index];
    const struct sampling *sampling = launch_sampling(launch);
    size_t agent = launch_plan(launch)->ranks[rank].host;
    const struct memory_growth *growth = &sampling->hosts[agent].growth;
    if (supervisor_attempt(&run->supervisor)->launches[index].ranks[rank].order)
        return ODDITY_ENDED;
    if (is_at_breakpoint(run, index, rank))
        return ODDITY_BREAKPOINT;
    if (sampling_is_host_silent(sampling, agent))
        return ODDITY_SILENT_HOST;
    if (run->supervisor.hang_detector.has_warned && launch_stall(launch)->rank == rank)
        return ODDITY_STALL;
    if (sampling->usages[rank].state == 'T')
        return ODDITY_STOPPED;
    if (launch_bad_loss(launch)->message && launch_bad_loss(launch)->rank == rank)
        return ODDITY_BAD_LOSS;
    if (sampling->stragglers.lags && sampling->stragglers.lags[rank].is_straggler)
        return ODDITY_SLOW;
    bool grows = growth->bytes_per_second > 0 && (growth->rank == rank || growth->rank == NO_RANK);
    return grows ? ODDITY_MEMORY : ODDITY_NONE;
}

static struct row make_row(const struct run *run, size_t index, uint32_t rank)
{
    const struct launch *launch = run->launches[index];
    const struct sampling *sampling = launch_sampling(launch);
    const struct rank_usage *usage = &sampling->usages[rank];
    const struct rank_lag *lag =
        sampling->stragglers.lags ? &sampling->stragglers.lags[rank] : &(struct rank_lag){0};
    enum oddity oddity = find_oddity(run, index, rank);
    bool has_usage = usage->state && oddity != ODDITY_ENDED;
    return (struct row){.launch = launch,
                        .order = launch_plan(launch)->ranks_before + rank,
                        .rank = rank,
                        .rank_count = 1,
                        .oddity = oddity,
                        .has_usage = has_usage,
                        .has_lag = lag->has_share,
                        .cpu_percent = has_usage ? usage->cpu_percent : 0,
                        .memory_mb = has_usage ? usage->memory_mb : 0,
                        .lag_share = lag->share > 0 ? lag->share : 0,
                        .last_output = launch_last_output(launch, rank)};
}

static void merge(struct row *host, const struct row *rank)
{
    host->rank_count++;
    host->oddity = rank->oddity < host->oddity ? rank->oddity : host->oddity;
    host->has_usage = host->has_usage || rank->has_usage;
    host->has_lag = host->has_lag || rank->has_lag;
    host->cpu_percent += rank->cpu_percent;
    host->memory_mb += rank->memory_mb;
    host->lag_share = rank->lag_share > host->lag_share ? rank->lag_share : host->lag_share;
    host->last_output = max_millis(host->last_output, rank->last_output);
}

static int by_oddity(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    if (a->oddity != b->oddity)
        return a->oddity < b->oddity ? -1 : 1;
    if (a->oddity == ODDITY_SLOW && a->lag_share != b->lag_share)
        return a->lag_share > b->lag_share ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

static json_t *describe_row(const struct row *row)
{
    const struct plan *plan = launch_plan(row->launch);
    return json_pack("{s:i, s:i, s:s*, s:o, s:o*, s:o*, s:o*, s:o*, s:s*}", "rank", row->rank,
                     "rank_count", row->rank_count, "role", plan->input.job->role, "host",
                     json_text(plan_host_of(plan, row->rank)), "cpu_percent",
                     row->has_usage ? json_integer(row->cpu_percent) : NULL, "memory_mb",
                     row->has_usage ? json_integer(row->memory_mb) : NULL, "lag_percent",
                     row->has_lag ? json_integer((json_int_t)((100 * row->lag_share) + 0.5)) : NULL,
                     "silent_ms",
                     row->last_output ? json_integer(clock_now() - row->last_output) : NULL, "note",
                     oddity_words[row->oddity]);
}

/* Frees the rows. */
static json_t *describe_rows(struct row *rows, size_t count)
{
    json_t *shown = json_array();
    size_t odd_count = 0;
    if (count)
        qsort(rows, count, sizeof *rows, by_oddity);
    for (size_t i = 0; i < count; i++) {
        odd_count += rows[i].oddity != ODDITY_NONE;
        if (i < MOST_ROWS)
            json_array_append_new(shown, describe_row(&rows[i]));
    }
    free(rows);
    return json_pack("{s:i, s:i, s:o}", "count", (int)count, "odd_count", (int)odd_count, "rows",
                     shown);
}

void run_add_top_rows(const struct run *run, json_t *object)
{
    struct row *ranks = NULL;
    struct row *hosts = NULL;
    size_t rank_count = 0;
    size_t host_count = 0;
    for (size_t i = 0; i < run->launch_count && run_is_running(run); i++) {
        const struct plan *plan = launch_plan(run->launches[i]);
        for (uint32_t rank = 0; launch_sampling(run->launches[i]) && rank < plan->world_size;
             rank++) {
            struct row row = make_row(run, i, rank);
            ranks = mem_grow(ranks, rank_count, sizeof *ranks);
            ranks[rank_count++] = row;
            if (rank && plan->ranks[rank].host == plan->ranks[rank - 1].host) {
                merge(&hosts[host_count - 1], &row);
            } else {
                hosts = mem_grow(hosts, host_count, sizeof *hosts);
                hosts[host_count++] = row;
            }
        }
    }
    json_object_set_new(object, "ranks", describe_rows(ranks, rank_count));
    json_object_set_new(object, "hosts", describe_rows(hosts, host_count));
}
