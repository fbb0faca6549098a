#include "plan/size.h"

#include "base/text.h"
#include "job/bounds.h"

#include <stdlib.h>

/* The most that -n may put on a host; 0 for no stated limit. */
static uint32_t capacity(const struct job *job, const struct host *host)
{
    return job->ranks_per_node ? job->ranks_per_node : host->slots;
}

/* Gives out ranks one by one in turn, to hosts with room. Returns how many are left over. */
static uint32_t deal(const struct job *job, const struct hosts *hosts, uint32_t ranks,
                     uint32_t *counts)
{
    for (bool room = true; ranks && room;) {
        room = false;
        for (size_t i = 0; i < hosts->count && ranks; i++) {
            uint32_t most = capacity(job, &hosts->items[i]);
            if (counts[i] < (most ? most : MAX_RANKS_PER_HOST)) {
                counts[i]++;
                ranks--;
                room = true;
            }
        }
    }
    return ranks;
}

static uint32_t fill_slots(const struct job *job, const struct hosts *hosts, uint32_t *counts)
{
    uint32_t left = job->ranks;
    for (size_t i = 0; i < hosts->count; i++) {
        counts[i] = (uint32_t)min_size(left, capacity(job, &hosts->items[i]));
        left -= counts[i];
    }
    return deal(job, hosts, left, counts);
}

static bool leaves_a_host_empty(const struct hosts *hosts, const uint32_t *counts)
{
    for (size_t i = 0; i < hosts->count; i++)
        if (counts[i] == 0)
            return true;
    return false;
}

static int place_total(const struct job *job, const struct hosts *hosts, uint32_t *counts,
                       struct error *err)
{
    uint32_t left = fill_slots(job, hosts, counts);
    if (left && !capacity(job, &hosts->items[0]))
        return fail(err,
                    "-n %u would put more than %d ranks on a host, which is the limit; add "
                    "hosts with -H",
                    job->ranks, MAX_RANKS_PER_HOST);
    if (left)
        return fail(err,
                    "-n asks for %u ranks, but there are only %u slots on %zu host%s; lower "
                    "-n, add hosts, or %s --ranks-per-node",
                    job->ranks, job->ranks - left, hosts->count, text_plural(hosts->count),
                    job->ranks_per_node ? "raise" : "give");
    if (job->nodes && leaves_a_host_empty(hosts, counts)) {
        memset(counts, 0, hosts->count * sizeof *counts);
        deal(job, hosts, job->ranks, counts);
    }
    return 0;
}

static int check_options(const struct job *job, const struct hosts *hosts, struct error *err)
{
    if (job->nodes > hosts->count)
        return fail(err,
                    "-N asks for %u hosts, but the job has %zu; lower -N, or name more with -H",
                    job->nodes, hosts->count);
    if (job->ranks && job->ranks < job->nodes)
        return fail(err, "-n %u is too few ranks for -N %u hosts; raise -n or lower -N", job->ranks,
                    job->nodes);
    uint32_t product = job->nodes * job->ranks_per_node;
    if (job->ranks && product && job->ranks != product)
        return fail(err,
                    "-N %u and --ranks-per-node %u make %u ranks, but -n says %u; drop one of "
                    "the three",
                    job->nodes, job->ranks_per_node, product, job->ranks);
    return 0;
}

static int check_limits(const struct hosts *hosts, const uint32_t *counts, struct error *err)
{
    size_t total = 0;
    for (size_t i = 0; i < hosts->count; i++) {
        const struct host *host = &hosts->items[i];
        if (host->max_slots && counts[i] > host->max_slots)
            return fail(err, "%s would get %u ranks, but has max_slots=%u; ask for fewer",
                        host->label, counts[i], host->max_slots);
        if (counts[i] > MAX_RANKS_PER_HOST)
            return fail(err, "%s would get %u ranks, and the limit is %d; check its slots",
                        host->label, counts[i], MAX_RANKS_PER_HOST);
        total += counts[i];
    }
    if (total > MAX_RANKS)
        return fail(err, "the job would have %zu ranks, and the limit is %d", total, MAX_RANKS);
    return 0;
}

int size_count_ranks(const struct job *job, const struct hosts *hosts, uint32_t *counts,
                     struct error *err)
{
    if (check_options(job, hosts, err) < 0)
        return -1;
    memset(counts, 0, hosts->count * sizeof *counts);
    struct hosts used = {.items = hosts->items, .count = job->nodes ? job->nodes : hosts->count};
    if (job->ranks && place_total(job, &used, counts, err) < 0)
        return -1;
    for (size_t i = 0; !job->ranks && i < used.count; i++)
        counts[i] = (uint32_t)max_size(capacity(job, &used.items[i]), 1);
    return check_limits(&used, counts, err);
}

int size_choose_hosts(const struct job *job, struct hosts *hosts, struct error *err)
{
    uint32_t *counts = mem_array(hosts->count, sizeof *counts);
    bool *keep = mem_array(hosts->count, sizeof *keep);
    int result = size_count_ranks(job, hosts, counts, err);
    for (size_t i = 0; i < hosts->count; i++)
        keep[i] = counts[i] > 0;
    if (result == 0)
        hosts_keep(hosts, keep);
    free(keep);
    free(counts);
    return result;
}
