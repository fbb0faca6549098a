#include "agent/monitor/sampler.h"

#include "agent/monitor/profiler.h"
#include "agent/ranks/proc_tree.h"
#include "diagnose/memory_trend.h"
#include "machine/memory.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* The cost of listing a host's processes grows with their number, so the interval does too. */
#define LISTING_INTERVAL_FOR_EACH_TASK ((millis)4)
enum { MEGABYTE = 1000 * 1000 };

struct sampled_rank {
    struct sampler *sampler;
    struct rank_hook *hook;
    struct proc_tree processes; /* as they were at the last sample */
    struct memory_trend trend;
    uint64_t address_room; /* under the limit of ulimit -v */
    struct profiler profiler;
};

struct sampler {
    struct training_signs signs;
    struct channel *channel;
    struct ranks *ranks;
    struct sampled_rank *items; /* in the order of the ranks' starts */
    size_t count;
    micros last_sample;
    millis last_listing;
    struct memory_trend trend;
    uint32_t round;
};

struct sampler *sampler_create(struct channel *channel, struct ranks *ranks)
{
    struct sampler *sampler = mem_array(1, sizeof *sampler);
    *sampler = (struct sampler){.channel = channel, .ranks = ranks, .last_listing = clock_now()};
    return sampler;
}

void sampler_destroy(struct sampler *sampler)
{
    for (struct sampled_rank *rank = sampler->items; rank < sampler->items + sampler->count;
         rank++) {
        rank->hook->take_arrivals = NULL;
        proc_tree_free(&rank->processes);
        profiler_stop(&rank->profiler);
    }
    free(sampler->items);
    free(sampler);
}

static void add_process(struct sampled_rank *rank, pid_t pid)
{
    if (pid && !proc_tree_find(&rank->processes, pid))
        proc_tree_add(&rank->processes, &(struct proc_info){.pid = pid});
}

/* A rank's processes are those of its session. Asking for a session is far cheaper than reading
 * each process's parent. */
static void list_processes_if_due(struct sampler *sampler)
{
    struct sysinfo host = {0};
    sysinfo(&host);
    if (clock_now() - sampler->last_listing < host.procs * LISTING_INTERVAL_FOR_EACH_TASK)
        return;
    sampler->last_listing = clock_now();
    struct numbers everyone = {0};
    proc_tree_list_ids(&everyone);
    for (size_t i = 0; i < everyone.count; i++) {
        pid_t session = getsid((pid_t)everyone.items[i]);
        for (size_t place = 0; session > 0 && place < sampler->count; place++)
            if (session == sampler->items[place].hook->root)
                add_process(&sampler->items[place], (pid_t)everyone.items[i]);
    }
    numbers_free(&everyone);
}

static uint64_t find_address_room(pid_t pid, const struct proc_memory *memory)
{
    struct rlimit limit;
    if (prlimit(pid, RLIMIT_AS, NULL, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY)
        return UINT64_MAX;
    return limit.rlim_cur - min_size(limit.rlim_cur, memory->mapped);
}

/* Returns the rank's anonymous memory. Mapped files can be dropped again, so they fill no host. */
static uint64_t sample_rank(struct sampled_rank *rank, micros elapsed, struct rank_usage *usage)
{
    struct proc_tree *tree = &rank->processes;
    pid_t main = rank_hook_process(rank->hook) ? rank_hook_process(rank->hook) : rank->hook->root;
    uint64_t ticks = 0;
    struct proc_memory sum = {0};
    uint64_t most_anonymous = 0;
    size_t kept = 0;
    *usage = (struct rank_usage){.rank = rank->hook->rank};
    rank->address_room = UINT64_MAX;
    add_process(rank, rank->hook->root);
    add_process(rank, main);
    for (size_t i = 0; i < tree->count; i++) {
        struct proc_info before = tree->members[i];
        struct proc_info *now = &tree->members[kept];
        if (!proc_info_read(before.pid, now) || (before.born && before.born != now->born))
            continue;
        kept++;
        struct proc_memory memory = proc_memory_read(now->pid);
        ticks += before.born ? now->cpu_ticks - before.cpu_ticks : 0;
        sum.resident += memory.resident;
        sum.anonymous += memory.anonymous;
        usage->peak_mb = (uint32_t)max_size(usage->peak_mb, memory.resident / MEGABYTE);
        usage->state = now->pid == main ? (uint32_t)now->state : usage->state;
        if (memory.anonymous >= most_anonymous)
            rank->address_room = find_address_room(now->pid, &memory);
        most_anonymous = max_size(most_anonymous, memory.anonymous);
    }
    tree->count = kept;
    usage->memory_mb = (uint32_t)(sum.resident / MEGABYTE);
    usage->cpu_percent = (uint32_t)(100.0 * (double)ticks * MICROS_PER_SECOND /
                                    (double)sysconf(_SC_CLK_TCK) / (double)elapsed);
    memory_trend_add(&rank->trend, clock_now(), sum.anonymous);
    return sum.anonymous;
}

static struct memory_growth describe_growth(struct growth growth, uint32_t rank,
                                            enum memory_limit limit)
{
    return (struct memory_growth){growth.bytes_per_second, growth.time_left, rank, limit};
}

/* Ranks that leak alike have no culprit among them. */
static uint32_t find_growing_rank(const struct sampler *sampler, struct growth growth)
{
    for (size_t i = 0; i < sampler->count; i++)
        if (sampler->items[i].hook->root &&
            memory_trend_rate(&sampler->items[i].trend, growth.scale) >
                0.7 * growth.bytes_per_second)
            return sampler->items[i].hook->rank;
    return NO_RANK;
}

/* A cgroup's count also shows the pages that forked workers copy, which no process's count does. */
static struct memory_growth project_memory(struct sampler *sampler, uint64_t anonymous)
{
    bool is_training =
        training_signs_add(&sampler->signs, ranks_last_progress(sampler->ranks), clock_now());
    struct memory_room room = memory_read_room("");
    memory_trend_add(&sampler->trend, clock_now(), room.is_of_cgroup ? room.used : anonymous);
    struct growth growth = memory_trend_project(&sampler->trend, room.bytes, is_training);
    if (growth.bytes_per_second > 0)
        return describe_growth(growth, find_growing_rank(sampler, growth),
                               room.is_of_cgroup ? MEMORY_LIMIT_CGROUP : MEMORY_LIMIT_HOST);
    for (const struct sampled_rank *rank = sampler->items; rank < sampler->items + sampler->count;
         rank++) {
        growth = memory_trend_project(&rank->trend, rank->address_room, is_training);
        if (rank->hook->root && growth.bytes_per_second > 0)
            return describe_growth(growth, rank->hook->rank, MEMORY_LIMIT_ADDRESSES);
    }
    return (struct memory_growth){0};
}

static void send_arrivals(void *context, struct arrivals *arrivals, struct profile *profile)
{
    struct sampled_rank *rank = context;
    arrivals->round = rank->sampler->round;
    profiler_complete(&rank->profiler, profile);
    channel_send(rank->sampler->channel,
                 &(struct message){.type = MSG_ARRIVALS, .arrivals_answer = {*arrivals, *profile}});
}

static void ask_for_arrivals(struct sampler *sampler, const struct sample_request *request)
{
    sampler->round = request->round;
    for (struct sampled_rank *rank = sampler->items; rank < sampler->items + sampler->count;
         rank++) {
        size_t place = 0;
        while (place < request->profiled.count &&
               request->profiled.items[place] != rank->hook->rank)
            place++;
        bool is_profiled = rank->hook->root && place < request->profiled.count;
        if (is_profiled)
            profiler_run(&rank->profiler, rank_hook_process(rank->hook),
                         place < request->devices.count ? request->devices.items[place] : "");
        else
            profiler_stop(&rank->profiler);
        rank->hook->take_arrivals = send_arrivals;
        rank->hook->arrival_context = rank;
        rank_hook_ask_for_arrivals(rank->hook, request->most_arrivals, is_profiled);
    }
}

/* A wrapper may be all that is known of a rank that has no hook, so then every process counts. A
 * data loader's workers have a handler, which only exits. */
static bool may_outlast_sigterm(const struct sampled_rank *rank)
{
    pid_t main = rank_hook_process(rank->hook);
    for (size_t i = 0; i < rank->processes.count; i++) {
        const struct proc_info *process = &rank->processes.members[i];
        bool counts = !main || process->pid == main || process->pid == rank->hook->root;
        if (counts && (proc_info_catches(process, SIGTERM) || proc_info_ignores(process, SIGTERM)))
            return true;
    }
    return !main && process_is_shell(rank->hook->root) && rank->processes.count == 1;
}

void sampler_answer(struct sampler *sampler, const struct sample_request *request)
{
    struct sampled answer = {.heard = clock_micros()};
    if (!sampler->items) {
        sampler->count = ranks_count(sampler->ranks);
        sampler->items = mem_array(sampler->count, sizeof *sampler->items);
        for (size_t i = 0; i < sampler->count; i++) {
            sampler->items[i].sampler = sampler;
            sampler->items[i].hook = ranks_hook_at(sampler->ranks, i);
        }
    }
    list_processes_if_due(sampler);
    uint64_t anonymous = 0;
    answer.usages = mem_array(sampler->count, sizeof *answer.usages);
    for (struct sampled_rank *rank = sampler->items; rank < sampler->items + sampler->count; rank++)
        if (rank->hook->root)
            anonymous += sample_rank(rank, answer.heard - sampler->last_sample + 1,
                                     &answer.usages[answer.count++]);
    answer.ranks_end_at_once = true;
    for (size_t i = 0; i < sampler->count; i++)
        if (sampler->items[i].hook->root && may_outlast_sigterm(&sampler->items[i]))
            answer.ranks_end_at_once = false;
    sampler->last_sample = answer.heard;
    answer.growth = project_memory(sampler, anonymous);
    answer.answered = clock_micros();
    channel_send(sampler->channel, &(struct message){.type = MSG_SAMPLED, .sampled = answer});
    channel_flush(sampler->channel);
    free(answer.usages);
    if (request->most_arrivals)
        ask_for_arrivals(sampler, request);
}
