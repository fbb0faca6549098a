#include "job/allocation.h"

#include "base/env.h"
#include "base/text.h"
#include "job/bounds.h"
#include "job/hostfile.h"
#include "job/hostlist.h"

#include <stdlib.h>

static bool is_set(const struct strv *env, const char *name)
{
    const char *value = env_get(env, name);
    return value && *value;
}

enum scheduler allocation_scheduler(const struct strv *env)
{
    if (is_set(env, "SLURM_JOB_ID") && is_set(env, "SLURM_JOB_NODELIST"))
        return SCHEDULER_SLURM;
    if (is_set(env, "PBS_NODEFILE"))
        return SCHEDULER_PBS;
    return is_set(env, "LSB_MCPU_HOSTS") || is_set(env, "LSB_DJOB_HOSTFILE") ||
                   is_set(env, "LSB_HOSTS")
               ? SCHEDULER_LSF
               : SCHEDULER_NONE;
}

/* Reads "4" or "4(x3)", in place. */
static bool read_run(char *piece, uint32_t *count, uint32_t *repeats)
{
    char *times = strstr(piece, "(x");
    *repeats = 1;
    if (times && text_ends_with(times, ")")) {
        times[strlen(times) - 1] = '\0';
        *times = '\0';
        if (!text_to_number(times + 2, 1, MAX_HOSTS, repeats))
            return false;
    }
    return text_to_number(piece, 0, MAX_RANKS, count);
}

/* Reads a list such as "2(x3),1". Returns whether it has exactly one number for each host. */
static bool read_counts(const char *list, uint32_t *counts, size_t host_count)
{
    struct strv pieces = {0};
    strv_add_split(&pieces, list ? list : "", ',');
    size_t filled = 0;
    bool valid = true;
    for (size_t i = 0; i < pieces.count && valid; i++) {
        uint32_t count = 0;
        uint32_t repeats = 0;
        valid = read_run(pieces.items[i], &count, &repeats) && filled + repeats <= host_count;
        for (; valid && repeats; repeats--)
            counts[filled++] = count;
    }
    strv_free(&pieces);
    return valid && filled == host_count;
}

/* Where no tasks were asked for, Slurm makes up one for each CPU. */
static bool has_asked_for_tasks(const struct strv *env)
{
    return is_set(env, "SLURM_NTASKS") || is_set(env, "SLURM_NTASKS_PER_NODE") ||
           is_set(env, "SLURM_NTASKS_PER_SOCKET") || is_set(env, "SLURM_NTASKS_PER_GPU");
}

static int read_slurm(const struct strv *env, struct hosts *hosts, struct error *err)
{
    if (is_set(env, "SLURM_HET_SIZE"))
        return fail(err, "it is heterogeneous, and rankrun cannot span its components");
    if (hostlist_parse(hosts, env_get(env, "SLURM_JOB_NODELIST"), NULL, err) < 0)
        return fail_within(err, "SLURM_JOB_NODELIST: %s", err->text);
    uint32_t *cpus = mem_array(hosts->count, sizeof *cpus);
    uint32_t *tasks = mem_array(hosts->count, sizeof *tasks);
    bool has_cpus = read_counts(env_get(env, "SLURM_JOB_CPUS_PER_NODE"), cpus, hosts->count);
    /* In a step on only some nodes, the list of tasks describes the step and not the job. */
    bool has_tasks = has_asked_for_tasks(env) &&
                     read_counts(env_get(env, "SLURM_TASKS_PER_NODE"), tasks, hosts->count);
    /* A total that differs from the list is stale: a batch job inherits SLURM_NTASKS from the job
     * that queued it. */
    unsigned long total = 0;
    for (size_t i = 0; i < hosts->count; i++)
        total += tasks[i];
    if (is_set(env, "SLURM_NTASKS") && strtoul(env_get(env, "SLURM_NTASKS"), NULL, 10) != total)
        has_tasks = false;
    for (size_t i = 0; i < hosts->count; i++) {
        hosts->items[i].place = (uint32_t)i + 1;
        hosts->items[i].cpus = has_cpus ? cpus[i] : 0;
        hosts->items[i].slots = has_tasks ? tasks[i] : 0;
    }
    free(tasks);
    free(cpus);
    return 0;
}

/* The list reads "NAME SLOTS NAME SLOTS". */
static int read_lsf_pairs(const char *list, struct hosts *hosts, struct error *err)
{
    struct strv words = {0};
    strv_add_words(&words, list);
    int result = words.count % 2 ? fail(err, "expected pairs of a name and a number") : 0;
    for (size_t i = 0; result == 0 && i < words.count; i += 2) {
        struct strv settings = {0};
        strv_printf(&settings, "slots=%s", words.items[i + 1]);
        result = hostlist_parse(hosts, words.items[i], &settings, err);
        strv_free(&settings);
    }
    strv_free(&words);
    return result < 0 ? fail_within(err, "LSB_MCPU_HOSTS: %s", err->text) : 0;
}

static int read_lsf(const struct strv *env, struct hosts *hosts, struct error *err)
{
    if (is_set(env, "LSB_MCPU_HOSTS"))
        return read_lsf_pairs(env_get(env, "LSB_MCPU_HOSTS"), hosts, err);
    if (is_set(env, "LSB_DJOB_HOSTFILE"))
        return hostfile_read(hosts, env_get(env, "LSB_DJOB_HOSTFILE"), err);
    return hostlist_parse(hosts, env_get(env, "LSB_HOSTS"), NULL, err);
}

/* One task per node is how people ask for whole nodes, to be filled with one rank per GPU. */
static void forget_single_slots(struct hosts *hosts)
{
    for (size_t i = 0; i < hosts->count; i++)
        if (hosts->items[i].slots > 1)
            return;
    for (size_t i = 0; i < hosts->count; i++)
        hosts->items[i].slots = 0;
}

static int read_hosts(const struct strv *env, struct allocation *allocation, struct error *err)
{
    struct hosts *hosts = &allocation->hosts;
    if (allocation->scheduler == SCHEDULER_SLURM)
        return read_slurm(env, hosts, err);
    if (allocation->scheduler == SCHEDULER_PBS)
        return hostfile_read(hosts, env_get(env, "PBS_NODEFILE"), err);
    return read_lsf(env, hosts, err);
}

int allocation_read(const struct strv *env, struct allocation *allocation, struct error *err)
{
    static const char *const names[][2] = {[SCHEDULER_SLURM] = {"Slurm", "SLURM_JOB_ID"},
                                           [SCHEDULER_PBS] = {"PBS", "PBS_JOBID"},
                                           [SCHEDULER_LSF] = {"LSF", "LSB_JOBID"}};
    *allocation = (struct allocation){.scheduler = allocation_scheduler(env)};
    if (allocation->scheduler == SCHEDULER_NONE)
        return 0;
    const char *id = env_get(env, names[allocation->scheduler][1]);
    allocation->name =
        str_format("%s job%s%s", names[allocation->scheduler][0], id ? " " : "", id ? id : "");
    if (read_hosts(env, allocation, err) < 0 || hosts_finish(&allocation->hosts, err) < 0 ||
        (allocation->hosts.count == 0 && fail(err, "it has none")))
        return fail_within(
            err, "cannot tell the hosts of %s: %s\nName the hosts with -H, or give --engine local.",
            allocation->name, err->text);
    forget_single_slots(&allocation->hosts);
    for (size_t i = 0; i < allocation->hosts.count; i++)
        allocation->hosts.items[i].slots_kind =
            allocation->scheduler == SCHEDULER_SLURM ? SLOTS_OF_TASKS : SLOTS_OF_CORES;
    return 0;
}

void allocation_free(struct allocation *allocation)
{
    free(allocation->name);
    hosts_free(&allocation->hosts);
    *allocation = (struct allocation){0};
}

static uint32_t read_size(const struct strv *env, const char *name)
{
    uint32_t size = 0;
    return is_set(env, name) && text_to_number(env_get(env, name), 1, UINT32_MAX, &size) ? size : 0;
}

uint32_t allocation_step_tasks(const struct strv *env, bool in_batch_step, bool has_terminal)
{
    bool is_shell = has_terminal && is_set(env, "SLURM_PTY_PORT");
    return in_batch_step || is_shell ? 0 : read_size(env, "SLURM_STEP_NUM_TASKS");
}

int allocation_check_alone(const struct strv *env, uint32_t step_tasks, struct error *err)
{
    bool is_pmi_from_srun = is_set(env, "SLURM_STEP_NUM_TASKS") && !is_set(env, "MPI_LOCALNRANKS");
    const struct {
        const char *launcher;
        uint32_t size;
    } signs[] = {{"mpirun", read_size(env, "OMPI_COMM_WORLD_SIZE")},
                 {"mpiexec", is_pmi_from_srun ? 0 : read_size(env, "PMI_SIZE")},
                 {"srun", step_tasks}};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (signs[i].size > 1)
            return fail(err,
                        "%s has started %u copies of rankrun, and each would start the whole job; "
                        "run rankrun without %s in front, or give --engine local if each is meant "
                        "to be a job of its own",
                        signs[i].launcher, signs[i].size, signs[i].launcher);
    return 0;
}
