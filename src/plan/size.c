#include "plan/size.h"

#include "base/text.h"
#include "job/bounds.h"

#include <stdlib.h>

struct sizing {
    const struct job *job;
    const struct host *hosts;
    const struct host_room *rooms;
    size_t host_count;
    uint32_t *counts;
    uint32_t ranks;       /* in all; 0 for as many as the hosts take */
    bool follows_devices; /* in place of the slots */
};

static size_t count_working(const struct hosts *hosts)
{
    return hosts->count - hosts->spare_count;
}

/* The hosts that are to get ranks. */
static size_t count_wanted(const struct job *job, const struct hosts *hosts)
{
    if (job_is_elastic(job))
        return min_size(job->nodes, count_working(hosts));
    return job->nodes ? job->nodes : count_working(hosts);
}

/* Whether the devices decide each host's ranks, in place of a scheduler's slots. Slurm spreads
 * tasks without regard to their GPUs, and the slots of PBS and LSF are cores. */
static bool should_follow_devices(const struct job *job, const struct hosts *hosts,
                                  const struct host_room *rooms)
{
    size_t slots = 0;
    size_t device_ranks = 0;
    bool lacks_devices = false;
    for (size_t i = 0; i < count_working(hosts); i++) {
        if (hosts->items[i].slots_kind == SLOTS_STATED || rooms[i].device_ranks == 0)
            return false;
        slots += hosts->items[i].slots;
        device_ranks += rooms[i].device_ranks;
        lacks_devices = lacks_devices || hosts->items[i].slots > rooms[i].device_ranks;
    }
    return lacks_devices && !job->ranks_per_node && !job->ranks_per_socket &&
           (hosts->items->slots_kind == SLOTS_OF_CORES || slots == device_ranks);
}

/* What the options or the slots put on a host; 0 if they do not say. */
static uint32_t capacity(const struct sizing *sizing, size_t host)
{
    const struct job *job = sizing->job;
    if (sizing->follows_devices)
        return sizing->rooms[host].device_ranks;
    if (job->ranks_per_socket)
        return job->ranks_per_socket * sizing->rooms[host].sockets;
    /* A joined host's slots are its own --ranks-per-node. */
    return job->ranks_per_node && !job_is_joined(job) ? job->ranks_per_node
                                                      : sizing->hosts[host].slots;
}

/* Gives out ranks one by one in turn, to hosts with room. Returns how many are left over. */
static uint32_t deal_within(const struct sizing *sizing, uint32_t ranks, bool within_devices)
{
    for (bool room = true; ranks && room;) {
        room = false;
        for (size_t i = 0; i < sizing->host_count && ranks; i++) {
            uint32_t most = capacity(sizing, i);
            if (!most && within_devices)
                most = sizing->rooms[i].device_ranks ? sizing->rooms[i].device_ranks
                                                     : sizing->hosts[i].cpus;
            if (sizing->counts[i] < (most ? most : MAX_RANKS_PER_HOST)) {
                sizing->counts[i]++;
                ranks--;
                room = true;
            }
        }
    }
    return ranks;
}

/* Ranks beyond the devices are dealt too, so that the refusal can name hosts and numbers. */
static uint32_t deal(const struct sizing *sizing, uint32_t ranks)
{
    return deal_within(sizing, deal_within(sizing, ranks, true), false);
}

static uint32_t fill_slots(const struct sizing *sizing)
{
    uint32_t left = sizing->ranks;
    for (size_t i = 0; i < sizing->host_count; i++) {
        sizing->counts[i] = (uint32_t)min_size(left, capacity(sizing, i));
        left -= sizing->counts[i];
    }
    return deal(sizing, left);
}

static bool leaves_a_host_empty(const struct sizing *sizing)
{
    for (size_t i = 0; i < sizing->host_count; i++)
        if (sizing->counts[i] == 0)
            return true;
    return false;
}

static int place_total(const struct sizing *sizing, struct error *err)
{
    const struct job *job = sizing->job;
    uint32_t left = fill_slots(sizing);
    if (left && !capacity(sizing, 0))
        return fail(
            err,
            "-n %u would put more than %d ranks on a host, which is the limit; add hosts with -H",
            sizing->ranks, MAX_RANKS_PER_HOST);
    if (left)
        return fail(err,
                    "-n asks for %u ranks, but there are only %u slots on %zu host%s; lower -n, "
                    "add hosts, or allow more with --ranks-per-%s",
                    sizing->ranks, sizing->ranks - left, sizing->host_count,
                    text_plural(sizing->host_count), job->ranks_per_socket ? "socket" : "node");
    if (job->nodes && leaves_a_host_empty(sizing)) {
        memset(sizing->counts, 0, sizing->host_count * sizeof *sizing->counts);
        deal(sizing, sizing->ranks);
    }
    return 0;
}

int size_check_options(const struct job *job, struct error *err)
{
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

static int count_ranks(const struct job *job, uint32_t ranks, const struct hosts *hosts,
                       const struct host_room *rooms, uint32_t *counts, struct error *err)
{
    if (job_fewest_nodes(job) > hosts->count)
        return fail(err,
                    "-N asks for %u hosts, but the job has %zu; lower -N, or name more with -H",
                    job_fewest_nodes(job), hosts->count);
    if (job_is_elastic(job) && node_range_fit(job->node_range, count_wanted(job, hosts)) == 0)
        return fail(err,
                    "the job has %zu hosts, and no size of --nodes up to that is a multiple of "
                    "--node-step %u; add hosts, or lower the step",
                    count_wanted(job, hosts), job->node_range.step);
    if (size_check_options(job, err) < 0)
        return -1;
    memset(counts, 0, hosts->count * sizeof *counts);
    struct sizing sizing = {job,
                            hosts->items,
                            rooms,
                            count_wanted(job, hosts),
                            counts,
                            ranks,
                            should_follow_devices(job, hosts, rooms)};
    if (ranks && place_total(&sizing, err) < 0)
        return -1;
    for (size_t i = 0; !ranks && i < sizing.host_count; i++)
        counts[i] = capacity(&sizing, i) ? capacity(&sizing, i)
                                         : (uint32_t)max_size(rooms[i].device_ranks, 1);
    return check_limits(hosts, counts, err);
}

int size_count_ranks(const struct job *job, const struct hosts *hosts,
                     const struct host_room *rooms, uint32_t *counts, struct error *err)
{
    return count_ranks(job, job->ranks, hosts, rooms, counts, err);
}

static int check_allocation(const struct job *job, const struct hosts *hosts,
                            const char *allocation, struct error *err)
{
    size_t used = count_wanted(job, hosts);
    if (job_fewest_nodes(job) > hosts->count)
        return fail(err,
                    "-N asks for %u hosts, but %s has %zu%s; lower -N, or get a larger allocation",
                    job_fewest_nodes(job), allocation, hosts->count,
                    job->excluded.count ? " that are not excluded" : "");
    size_t slots = 0;
    for (size_t i = 0; i < used; i++)
        slots += hosts->items[i].slots;
    if (slots && job->ranks > slots && !job->ranks_per_node && !job->ranks_per_socket)
        return fail(err,
                    "-n asks for %u ranks, but %s has %zu tasks on %zu host%s; lower -n, or get a "
                    "larger allocation",
                    job->ranks, allocation, slots, used, text_plural(used));
    return 0;
}

int size_choose_hosts(const struct job *job, struct hosts *hosts, const char *allocation,
                      struct error *err)
{
    size_t needed = max_size(job_fewest_nodes(job), 1) + job->spares;
    if (job->spares && hosts->count < needed)
        return fail(err,
                    "with --spares %u the job needs %zu hosts, but it has %zu; add hosts, or hold "
                    "back fewer",
                    job->spares, needed, hosts->count);
    hosts->spare_count = job->spares;
    if (allocation && check_allocation(job, hosts, allocation, err) < 0)
        return -1;
    /* Sockets are not known yet. Assuming one socket on each host keeps every host that the job
     * might need. */
    size_t host_count = count_wanted(job, hosts);
    bool needs_more_sockets =
        job->ranks_per_socket && job->ranks > job->ranks_per_socket * host_count;
    struct host_room *rooms = mem_array(hosts->count, sizeof *rooms);
    uint32_t *counts = mem_array(hosts->count, sizeof *counts);
    bool *keep = mem_array(hosts->count, sizeof *keep);
    for (size_t i = 0; i < hosts->count; i++)
        rooms[i].sockets = 1;
    int result = count_ranks(job, needs_more_sockets ? 0 : job->ranks, hosts, rooms, counts, err);
    for (size_t i = 0; i < hosts->count; i++)
        keep[i] = counts[i] > 0 || i >= count_working(hosts);
    if (result == 0)
        hosts_keep(hosts, keep);
    free(keep);
    free(counts);
    free(rooms);
    return result;
}

const char *size_source(const struct job *job, const struct host *host,
                        const struct host_room *room, uint32_t count)
{
    if (job->ranks_per_socket || job->ranks_per_node)
        return job->ranks_per_socket ? "from --ranks-per-socket" : "from --ranks-per-node";
    if (host->slots &&
        (count == host->slots || count != room->device_ranks || host->slots_kind == SLOTS_STATED))
        return job->ranks ? "from -n, within the host's slots" : "the host's slots";
    if (job->ranks)
        return "from -n";
    if (room->device_ranks)
        return job->devices_per_rank > 1 ? "as many as --devices-per-rank allows"
                                         : "one per device";
    return "one, as nothing asks for more";
}
