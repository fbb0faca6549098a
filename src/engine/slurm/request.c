#include "engine/slurm/request.h"

#include "base/file.h"
#include "base/text.h"
#include "engine/slurm/gpu_share.h"
#include "engine/slurm/time_limit.h"
#include "job/host_select.h"
#include "job/ranges.h"
#include "plan/devices.h"
#include "plan/size.h"

#include <stdlib.h>

static millis warning_time(const struct job *job)
{
    return time_limit_margin(job->grace, job->time);
}

/* Slurm's warning follows a limit that an administrator has moved, and a job that was suspended.
 * But Slurm counts in minutes, has one warning for each job, and sends it only to steps. */
static bool slurm_gives_warning(const struct job *job, bool is_batch)
{
    return job->time % MINUTE == 0 && !job_find_argument(&job->slurm_args, "--signal") &&
           (is_batch || job->engine != ENGINE_SSH);
}

millis request_own_time_limit(const struct job *job, bool is_batch)
{
    if (!job->time || slurm_gives_warning(job, is_batch))
        return NEVER;
    millis spare = (MINUTE - (job->time % MINUTE)) % MINUTE;
    return job->time - (warning_time(job) - min_millis(spare, warning_time(job)));
}

static void add_time(const struct job *job, bool is_batch, struct strv *argv)
{
    if (!job->time)
        return;
    strv_printf(argv, "--time=%lld", (long long)((job->time + MINUTE - 1) / MINUTE));
    if (slurm_gives_warning(job, is_batch))
        strv_printf(argv, "--signal=%sURG@%lld", is_batch ? "B:" : "",
                    (long long)(warning_time(job) / SECOND));
}

static void add_names(struct strv *argv, const char *flag, const struct hosts *hosts, size_t most)
{
    struct strv names = {0};
    for (size_t i = 0; i < min_size(hosts->count, most); i++)
        strv_add(&names, hosts->items[i].name);
    char *list = ranges_fold(&names);
    strv_printf(argv, "%s=%s", flag, list);
    free(list);
    strv_free(&names);
}

static uint32_t most_slots(const struct hosts *hosts)
{
    size_t most = 0;
    for (size_t i = 0; i < hosts->count; i++)
        most = max_size(most, hosts->items[i].slots);
    return (uint32_t)most;
}

size_t request_count_devices(const char *list)
{
    struct strv ids = {0};
    strv_add_split(&ids, list, ',');
    size_t needed = ids.count;
    for (size_t i = 0; i < ids.count; i++)
        needed = max_size(needed, strtoul(ids.items[i], NULL, 10) + 1);
    strv_free(&ids);
    return needed;
}

/* What Slurm is asked for. */
struct request_size {
    uint32_t nodes;
    uint32_t ranks;
    uint32_t ranks_per_node;
    uint32_t cpus_per_rank;
    bool needs_whole_nodes;
    uint32_t roles_gpus; /* on each node */
};

/* Slurm takes one shape of task, so each role's counts as the largest. GPUs are counted as they
 * are. */
static struct request_size add_up_roles(const struct job *job)
{
    struct request_size total = {
        job->nodes, job->ranks, job->ranks_per_node, job->cpus_per_rank, job->ranks_per_socket > 0,
        0};
    for (const struct job *role = job->roles; role < job->roles + job->role_count; role++) {
        total.ranks = total.ranks_per_node = 0;
        total.nodes = (uint32_t)max_size(total.nodes, max_size(request_shape_of(role).nodes, 1));
    }
    for (const struct job *role = job->roles; role < job->roles + job->role_count; role++) {
        uint32_t nodes = role->nodes ? role->nodes : total.nodes;
        uint32_t per_node = role->ranks_per_node
                                ? role->ranks_per_node
                                : (uint32_t)max_size((role->ranks + nodes - 1) / nodes, 1);
        total.ranks_per_node += per_node;
        total.cpus_per_rank = (uint32_t)max_size(total.cpus_per_rank, role->cpus_per_rank);
        total.needs_whole_nodes = total.needs_whole_nodes || role->ranks_per_socket;
        total.roles_gpus += job_demands_devices(role) ? per_node * devices_per_rank(role) : 0;
    }
    return total;
}

static void add_gpus(const struct job *job, uint32_t roles_gpus, uint32_t per_node,
                     struct strv *argv)
{
    if (!(job->role_count ? roles_gpus : job_demands_devices(job)) ||
        job->accelerator == ACCELERATOR_HPU || gpu_share_asks_for_gpus(&job->slurm_args))
        return;
    if (job->role_count)
        strv_printf(argv, "--gpus-per-node=%u", roles_gpus);
    else if (job->devices)
        strv_printf(argv, "--gpus-per-node=%zu", request_count_devices(job->devices));
    else if (job->ranks && !per_node)
        strv_printf(argv, "--gpus-per-task=%u", devices_per_rank(job));
    else
        strv_printf(argv, "--gpus-per-node=%zu", max_size(per_node, 1) * devices_per_rank(job));
}

static struct request_shape complete_shape(struct request_shape shape, uint32_t ranks)
{
    if (!shape.nodes && ranks && shape.per_node)
        shape.nodes = (ranks + shape.per_node - 1) / shape.per_node;
    if (shape.nodes && ranks && !shape.per_node) /* or Slurm would fill one node after the other */
        shape.per_node = (ranks + shape.nodes - 1) / shape.nodes;
    return shape;
}

struct request_shape request_shape_of(const struct job *job)
{
    return complete_shape((struct request_shape){job->nodes, job->ranks_per_node}, job->ranks);
}

/* With --ntasks-per-node, Slurm 22.05 counts the tasks for the fewest nodes, and then gives no more
 * nodes than it has tasks. GPUs bring their own share of CPUs. */
static void add_node_range(const struct job *job, struct strv *argv)
{
    strv_printf(argv, "--nodes=%zu-%zu", node_range_smallest(job->node_range) + job->spares,
                node_range_fit(job->node_range, job->nodes) + job->spares);
    bool has_gpus = job_demands_devices(job) || gpu_share_asks_for_gpus(&job->slurm_args);
    if (job->ranks_per_node && (job->cpus_per_rank || !has_gpus))
        strv_printf(argv, "--mincpus=%zu", job->ranks_per_node * max_size(job->cpus_per_rank, 1));
}

static void add_nodes_and_tasks(const struct job *job, struct request_shape shape, uint32_t ranks,
                                const struct hosts *named, struct strv *argv)
{
    size_t nodes = max_size(shape.nodes, 1) + job->spares;
    if (shape.nodes || job->spares)
        strv_printf(argv, "--nodes=%zu",
                    job_is_elastic(job) ? min_size(nodes, named->count) : nodes);
    if (shape.per_node)
        strv_printf(argv, "--ntasks-per-node=%u", shape.per_node);
    else if (ranks)
        strv_printf(argv, "--ntasks=%u", ranks);
}

static void add_size(const struct job *job, struct request_size size, const struct hosts *named,
                     struct strv *argv)
{
    struct request_shape stated = {
        size.nodes ? size.nodes : (uint32_t)(named->count - min_size(job->spares, named->count)),
        size.ranks_per_node ? size.ranks_per_node : most_slots(named)};
    struct request_shape shape = complete_shape(stated, size.ranks);
    if (job_is_elastic(job) && !named->count)
        add_node_range(job, argv);
    else
        add_nodes_and_tasks(job, shape, size.ranks, named, argv);
    if (size.needs_whole_nodes)
        strv_add(argv, "--exclusive");
    if (size.cpus_per_rank) {
        strv_printf(argv, "--cpus-per-task=%u", size.cpus_per_rank);
        strv_add(argv, "--threads-per-core=1");
    }
    add_gpus(job, size.roles_gpus, shape.per_node, argv);
}

static int add_hosts_and_size(const struct job *job, struct strv *argv, struct error *err)
{
    struct request_size size = add_up_roles(job);
    struct hosts named = {0};
    struct hosts excluded = {0};
    struct strv warnings = {0};
    int result = job_names_hosts(job)
                     ? host_select_gather(job, &(struct allocation){0}, "", &named, &warnings, err)
                     : host_select_read_excluded(job, &excluded, err);
    if (named.count)
        add_names(argv, "--nodelist", &named, size.nodes ? size.nodes + job->spares : SIZE_MAX);
    if (excluded.count)
        add_names(argv, "--exclude", &excluded, SIZE_MAX);
    add_size(job, size, &named, argv);
    strv_free(&warnings);
    hosts_free(&excluded);
    hosts_free(&named);
    return result;
}

int request_add_flags(const struct job *job, bool is_batch, struct strv *argv, struct error *err)
{
    if (size_check_options(job, err) < 0)
        return -1;
    if (job->spares && job->ranks && !job->nodes && !job->ranks_per_node && !job_names_hosts(job))
        return fail(err, "Slurm can add --spares only to a number of nodes; give -N too");
    if (job->engine == ENGINE_LOCAL && job->nodes > 1)
        return fail(err, "--engine local runs on one node, and -N asks for %u; drop one of them",
                    job->nodes);
    const char *program = job->module ? job->module : "rankrun";
    if (!job->module && job->command.count)
        program = path_last_name(job->command.items[0]);
    strv_printf(argv, "--job-name=%s", job->name ? job->name : program);
    if (job->partition)
        strv_printf(argv, "--partition=%s", job->partition);
    if (job->account)
        strv_printf(argv, "--account=%s", job->account);
    /* Otherwise Slurm would end the job at the loss of a node, before rankrun could say so. But a
     * batch job that needs all its nodes is best requeued by Slurm, at once. */
    if (!is_batch || job->spares || job_is_elastic(job) || job->verb == VERB_BENCH)
        strv_add(argv, "--no-kill");
    add_time(job, is_batch, argv);
    int result = add_hosts_and_size(job, argv, err);
    strv_add_all(argv, &job->slurm_args);
    return result;
}
