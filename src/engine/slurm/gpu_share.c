#include "engine/slurm/gpu_share.h"

#include "base/capture.h"
#include "base/env.h"
#include "base/text.h"
#include "engine/slurm/gres.h"
#include "engine/slurm/scontrol.h"
#include "job/job.h"

#include <ctype.h>
#include <stdlib.h>

struct request {
    const struct strv *words;
    const struct strv *env;
};

/* What one GPU may have on every node that the job could get. */
struct share {
    uint64_t cpus;
    uint64_t megabytes;
    bool is_found;
};

/* The value of a flag such as --partition, in any of its forms or from its variable; or NULL. */
static const char *find_setting(struct request request, const char *flag, const char *short_flag)
{
    const char *value = job_find_argument(request.words, flag);
    if (!value && short_flag)
        value = job_find_argument(request.words, short_flag);
    char *name = str_format("%s_%s", request.words->items[0],
                            text_equal(flag, "--mem") ? "mem-per-node" : flag + strlen("--"));
    for (char *at = name; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    value = value ? value : env_get(request.env, name);
    free(name);
    return value;
}

/* What the request says of GPUs, or NULL if it asks for none. A partition, a constraint or a QOS
 * may have "gpu" in its name, and brings no GPU. */
static const char *find_gpus(struct request request)
{
    static const char *const lists[] = {"--gres", "--tres-per-task"};
    static const char *const flags[] = {"--gpus-per-node", "--gpus-per-task", "--gpus-per-socket"};
    const char *gpus = NULL;
    for (size_t i = 0; i < COUNT_OF(lists) && !gpus; i++) {
        const char *list = find_setting(request, lists[i], NULL);
        gpus = list ? gres_find_gpu(list, list) : NULL;
    }
    for (size_t i = 0; i < COUNT_OF(flags) && !gpus; i++)
        gpus = find_setting(request, flags[i], NULL);
    gpus = gpus ? gpus : find_setting(request, "--gpus", "-G");
    gpus = gpus ? gpus : find_setting(request, "--ntasks-per-gpu", NULL);
    /* Slurm accepts an abbreviated flag. Its type of GPU is not read, so any type counts. */
    for (size_t i = 0; i < request.words->count && !gpus; i++)
        gpus = text_starts_with(request.words->items[i], "--gpus-") ? "" : NULL;
    return gpus;
}

bool gpu_share_asks_for_gpus(const struct strv *arguments)
{
    return arguments->count && find_gpus((struct request){arguments, &(struct strv){0}});
}

static bool list_holds(const char *list, const char *name)
{
    struct strv names = {0};
    strv_add_split(&names, list, ',');
    bool holds = strv_contains(&names, name);
    strv_free(&names);
    return holds;
}

static uint64_t within(uint64_t amount, uint64_t limit)
{
    return limit && limit < amount ? limit : amount;
}

/* A partition's value beats the site's. */
static uint64_t find_number(const char *partition, const char *config, const char *key)
{
    uint64_t own = scontrol_number(partition, key);
    return own ? own : scontrol_number(config, key);
}

static void narrow_share(struct share *share, const char *node, uint64_t gpus,
                         const char *partition, const char *config)
{
    uint64_t threads = max_size(scontrol_number(node, "ThreadsPerCore"), 1);
    uint64_t cpus = within(scontrol_number(node, "CPUTot"), scontrol_number(node, "CPUEfctv"));
    cpus = within(cpus, scontrol_number(partition, "MaxCPUsPerNode")) / gpus / threads * threads;
    uint64_t memory = scontrol_number(node, "RealMemory") - scontrol_number(node, "MemSpecLimit");
    memory = within(memory, find_number(partition, config, "MaxMemPerNode")) / gpus;
    memory = within(memory, find_number(partition, config, "MaxMemPerCPU") * max_size(cpus, 1));
    *share = (struct share){share->is_found ? min_size(share->cpus, cpus) : cpus,
                            share->is_found ? min_size(share->megabytes, memory) : memory, true};
}

/* The line of the first partition that the request names, or of the default one; or "". */
static const char *find_partition(const struct strv *partitions, const char *named)
{
    const char *found = "";
    for (size_t i = 0; i < partitions->count && !*found; i++) {
        char *name = scontrol_field(partitions->items[i], "PartitionName");
        if (named ? list_holds(named, name)
                  : scontrol_field_holds(partitions->items[i], "Default", "YES"))
            found = partitions->items[i];
        free(name);
    }
    return found;
}

static bool is_in_any(const char *node, const char *named)
{
    struct strv names = {0};
    char *own = scontrol_field(node, "Partitions");
    strv_add_split(&names, own, ',');
    bool is_in = false;
    for (size_t i = 0; i < names.count; i++)
        is_in = is_in || list_holds(named, names.items[i]);
    strv_free(&names);
    free(own);
    return is_in;
}

/* With no partition, all nodes count. */
static struct share find_share(struct site_description site, const char *partition,
                               const char *named, const char *gpus)
{
    struct share share = {0};
    char *type = gres_read_gpu_type(gpus);
    for (size_t i = 0; i < site.nodes->count; i++) {
        const char *node = site.nodes->items[i];
        uint64_t count = gres_count_node_gpus(node, type);
        if (count && (!named || is_in_any(node, named)))
            narrow_share(&share, node, count, partition, site.config);
    }
    free(type);
    return share;
}

static bool has_site_default(const char *partition, const char *config, const char *name)
{
    return scontrol_field_holds(partition, "JobDefaults", name) ||
           scontrol_field_holds(config, "JobDefaults", name);
}

/* Memory is only ever raised. Where Slurm does not count memory, or gives all by default, a request
 * would be a limit that the job did not have. */
static bool lacks_memory(struct share share, uint64_t cpus, const char *partition,
                         const char *config)
{
    if (!scontrol_field_holds(config, "SelectTypeParameters", "MEMORY") &&
        !scontrol_field_holds(partition, "SelectTypeParameters", "MEMORY"))
        return false;
    uint64_t per_node = scontrol_number(partition, "DefMemPerNode");
    uint64_t given = per_node ? per_node : find_number(partition, config, "DefMemPerCPU") * cpus;
    given = given ? given : scontrol_number(config, "DefMemPerNode");
    return given && given < share.megabytes && !has_site_default(partition, config, "DefMemPerGPU");
}

/* The count in --tres-per-task=cpu=4; or NULL. */
static const char *find_task_cpus(struct request request)
{
    const char *list = find_setting(request, "--tres-per-task", NULL);
    for (const char *at = list; at && (at = strstr(at, "cpu")); at++)
        if ((at == list || at[-1] == ',') && strspn(at + strlen("cpu"), ":="))
            return at + strlen("cpu=");
    return NULL;
}

static void add_missing(struct request request, struct share share, const char *partition,
                        const char *config, struct strv *flags)
{
    const char *cpus = find_setting(request, "--cpus-per-task", "-c");
    cpus = cpus ? cpus : find_task_cpus(request);
    cpus = cpus ? cpus : find_setting(request, "--cpus-per-gpu", NULL);
    cpus = cpus ? cpus : find_setting(request, "--mincpus", NULL);
    if (!cpus && share.cpus && !has_site_default(partition, config, "DefCpuPerGPU"))
        strv_printf(flags, "--cpus-per-gpu=%zu", (size_t)share.cpus);
    if (!find_setting(request, "--mem", NULL) && !find_setting(request, "--mem-per-cpu", NULL) &&
        !find_setting(request, "--mem-per-gpu", NULL) &&
        lacks_memory(share, cpus ? strtoull(cpus, NULL, 10) : max_size(share.cpus, 1), partition,
                     config))
        strv_printf(flags, "--mem-per-gpu=%zuM", (size_t)share.megabytes);
}

void gpu_share_choose(const struct strv *request_words, const struct strv *env,
                      struct site_description site, struct strv *flags)
{
    struct request request = {request_words, env};
    const char *gpus = find_gpus(request);
    const char *named = find_setting(request, "--partition", "-p");
    const char *partition = find_partition(site.partitions, named);
    if (!gpus || find_setting(request, "--exclusive", NULL) ||
        scontrol_field_holds(partition, "OverSubscribe", "EXCLUSIVE") ||
        !scontrol_field_holds(site.config, "SelectType", "cons_tres"))
        return;
    char *default_name = scontrol_field(partition, "PartitionName");
    struct share share = find_share(site, partition, named ? named : default_name, gpus);
    free(default_name);
    /* Some sites send a job that asks for GPUs to another partition than the default. */
    if (!share.is_found && !named) {
        partition = "";
        share = find_share(site, partition, NULL, gpus);
    }
    if (share.is_found)
        add_missing(request, share, partition, site.config, flags);
}

/* A site's own rules may forbid either flag, and only Slurm can tell. */
static bool is_accepted(const struct strv *request, const struct strv *flags,
                        const struct strv *env)
{
    struct strv argv = {0};
    struct buffer answer = {0};
    strv_add_each(&argv, "sbatch", "--test-only", "--wrap=true");
    strv_add_array(&argv, request->items + 1);
    strv_add_all(&argv, flags);
    bool accepted =
        capture_run((struct capture){&argv, env, NULL, MINUTE}, &answer, &(struct error){0}) == 0;
    buffer_free(&answer);
    strv_free(&argv);
    return accepted;
}

void gpu_share_add_flags(struct strv *request, const struct strv *env)
{
    struct strv config_lines = {0};
    struct strv partitions = {0};
    struct strv nodes = {0};
    struct strv flags = {0};
    struct error unused;
    if (find_gpus((struct request){request, env}) &&
        scontrol_show(env, "config", NULL, &config_lines, &unused) == 0 &&
        scontrol_show(env, "partition", NULL, &partitions, &unused) == 0 &&
        scontrol_show(env, "node", NULL, &nodes, &unused) == 0) {
        char *config = strv_join(&config_lines, "\n");
        gpu_share_choose(request, env, (struct site_description){config, &partitions, &nodes},
                         &flags);
        free(config);
    }
    while (flags.count && !is_accepted(request, &flags, env))
        strv_remove(&flags, flags.count - 1);
    strv_add_all(request, &flags);
    strv_free(&flags);
    strv_free(&nodes);
    strv_free(&partitions);
    strv_free(&config_lines);
}
