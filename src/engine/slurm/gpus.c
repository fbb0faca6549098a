#include "engine/slurm/gpus.h"

#include "base/capture.h"
#include "base/env.h"
#include "base/numbers.h"
#include "base/text.h"
#include "engine/slurm/gres.h"
#include "engine/slurm/scontrol.h"
#include "job/hostlist.h"
#include "job/ranges.h"

#include <ctype.h>
#include <stdlib.h>

#define OWN_STEP_FLAG "--gpus="

/* Adds the numbers of a list such as "0,2-3", which ends at a bracket or a space. */
static void add_numbers(struct numbers *numbers, const char *list)
{
    char *pattern = str_format("[%.*s]", (int)strcspn(list, ") "), list);
    struct strv words = {0};
    ranges_expand(pattern, &words, &(struct error){0});
    for (size_t i = 0; i < words.count; i++)
        numbers_add(numbers, (uint32_t)strtoul(words.items[i], NULL, 10));
    strv_free(&words);
    free(pattern);
}

/* Adds the numbers in each bracket of "gpu:a100:2(IDX:0,3),gpu:t4:1(IDX:4)" that has this label. */
static void add_bracketed(struct numbers *numbers, const char *gres, const char *label)
{
    for (const char *at = gres; at && (at = gres_find_gpu(gres, at)); at++) {
        const char *open = at + strcspn(at, "(, ");
        if (*open == '(' && text_starts_with(open + 1, label))
            add_numbers(numbers, open + 1 + strlen(label));
    }
}

static uint32_t count_gpus(const char *line)
{
    struct numbers indices = {0};
    struct numbers counts = {0};
    add_bracketed(&indices, strstr(line, "GRES"), "IDX:");
    add_bracketed(&counts, strstr(line, "GRES"), "CNT:");
    uint32_t count = (uint32_t)indices.count;
    for (size_t i = 0; i < counts.count; i++)
        count += counts.items[i];
    numbers_free(&counts);
    numbers_free(&indices);
    return count;
}

/* Reads the count in "TresPerNode=gres/gpu:a100:2", or in "gres:gpu", where it is 1. */
static uint32_t read_requested(const char *line)
{
    uint32_t total = 0;
    for (const char *at = line; (at = gres_find_gpu(line, at)); at += strcspn(at, ",")) {
        char *entry = str_slice(at, strcspn(at, ", "));
        uint32_t count = 1;
        for (const char *colon = entry; (colon = strpbrk(colon, ":=")); colon++)
            text_to_number(colon + 1, 0, UINT32_MAX, &count);
        total += count;
        free(entry);
    }
    return total;
}

static void list_nodes(const char *line, struct hosts *nodes)
{
    char *names = scontrol_field(line, "Nodes");
    hostlist_parse(nodes, names, NULL, &(struct error){0});
    free(names);
}

/* `inherited` is how many GPUs the step gets without naming any. If that is 0, the step names its
 * GPUs, and no more than `most`. */
static void note_nodes(const char *line, uint32_t least, uint32_t most, uint32_t inherited,
                       const struct host_index *index)
{
    uint32_t count = (uint32_t)min_size(count_gpus(line), most);
    struct hosts nodes = {0};
    list_nodes(line, &nodes);
    for (size_t i = 0; i < nodes.count; i++) {
        struct host *host = host_index_find(index, nodes.items[i].name);
        if (!host)
            continue;
        host->step_gpus = inherited ? (uint32_t)min_size(inherited, count) : count;
        if (!inherited && count > least)
            str_replace(&host->gpu_request, str_format(OWN_STEP_FLAG "%u", count));
        else if (!inherited)
            str_replace(&host->gpu_request,
                        count ? str_format("--gpus-per-node=%u", count) : str_copy("--gres=none"));
    }
    hosts_free(&nodes);
}

/* The id of an array's last job also stands for the whole array. */
static void add_lines_of_job(struct strv *lines, const char *description, const char *job_id)
{
    struct strv all = {0};
    char *start = str_format("JobId=%s ", job_id);
    strv_add_split(&all, description, '\n');
    bool is_ours = false;
    for (size_t i = 0; i < all.count; i++) {
        if (text_starts_with(all.items[i], "JobId="))
            is_ours = text_starts_with(all.items[i], start);
        if (is_ours)
            strv_add_owned(lines, text_trimmed(all.items[i]));
    }
    free(start);
    strv_free(&all);
}

/* Each node's part of the GPUs that were asked for the job or for its tasks; 0 if that is not
 * whole. */
static uint32_t read_even_share(const struct strv *lines)
{
    size_t per_job = 0;
    size_t per_task = 0;
    size_t nodes = 0;
    size_t tasks = 0;
    for (size_t i = 0; i < lines->count; i++) {
        const char *line = lines->items[i];
        if (text_starts_with(line, "TresPerJob=")) {
            per_job = read_requested(line);
        } else if (text_starts_with(line, "TresPerTask=")) {
            per_task = read_requested(line);
        } else if (text_starts_with(line, "NumNodes=")) {
            nodes = scontrol_number(line, "NumNodes");
            tasks = scontrol_number(line, "NumTasks");
        }
    }
    size_t total = per_job ? per_job : per_task * tasks;
    return nodes && total % nodes == 0 ? (uint32_t)(total / nodes) : 0;
}

void gpus_read_job(const char *description, const char *job_id, uint32_t needed,
                   struct hosts *hosts)
{
    static const char *const awkward[] = {"TresPerTask", "TresPerJob", "TresPerSocket", NULL};
    struct strv lines = {0};
    add_lines_of_job(&lines, description, job_id);
    bool is_awkward = false;
    bool has_gpus = false;
    uint32_t per_node = 0;
    uint32_t least = UINT32_MAX;
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i];
        is_awkward = is_awkward || (env_name_matches(line, awkward) && read_requested(line));
        if (text_starts_with(line, "TresPerNode="))
            per_node = read_requested(line);
        if (text_starts_with(line, "Nodes=")) {
            uint32_t count = count_gpus(line);
            least = (uint32_t)min_size(least, count);
            has_gpus = has_gpus || count;
        }
    }
    /* A whole node holds more than was asked for. Those are used only if the ranks need them. */
    bool must_name = is_awkward || (needed > per_node && least > per_node);
    uint32_t share = read_even_share(&lines);
    /* A program that chooses its own devices, and so needs none, may count on all. */
    uint32_t most = needed && needed <= share && share < least ? share : UINT32_MAX;
    struct host_index index = host_index_make(hosts);
    for (size_t i = 0; has_gpus && i < lines.count; i++)
        if (text_starts_with(lines.items[i], "Nodes="))
            note_nodes(lines.items[i], least, most, must_name ? 0 : per_node, &index);
    host_index_free(&index);
    strv_free(&lines);
}

/* How many groups of `size` neighbours the ascending numbers fall into. */
static size_t count_groups(const struct numbers *numbers, size_t size)
{
    size_t groups = 0;
    for (size_t i = 0; size && i < numbers->count; i++)
        groups += i == 0 || numbers->items[i] / size != numbers->items[i - 1] / size;
    return groups;
}

/* Slurm does not tell each GPU's socket, so the GPUs are taken to be dealt out evenly. */
bool gpus_span_more_sockets(const char *share, const char *node)
{
    struct numbers cpus = {0};
    struct numbers gpus = {0};
    struct numbers sockets = {0};
    char *cpu_list = scontrol_field(share, "CPU_IDs");
    char *gres_field = scontrol_field(node, "Gres");
    add_numbers(&cpus, cpu_list);
    add_bracketed(&gpus, strstr(share, "GRES"), "IDX:");
    add_bracketed(&sockets, gres_field, "S:");
    numbers_sort(&gpus);
    numbers_sort(&sockets);
    size_t socket_count = count_groups(&sockets, 1);
    size_t cpus_per_socket =
        scontrol_number(node, "CoresPerSocket") * scontrol_number(node, "ThreadsPerCore");
    bool spans =
        socket_count > 1 && count_groups(&gpus, gres_count_node_gpus(node, "") / socket_count) >
                                count_groups(&cpus, cpus_per_socket);
    free(gres_field);
    free(cpu_list);
    numbers_free(&sockets);
    numbers_free(&gpus);
    numbers_free(&cpus);
    return spans;
}

static bool has_other_steps(const struct strv *env, const char *job_id)
{
    struct strv steps = {0};
    bool has = scontrol_show(env, "step", job_id, &steps, &(struct error){0}) < 0;
    for (size_t i = 0; i < steps.count; i++) {
        char *id = scontrol_field(steps.items[i], "StepId");
        has = has || (strchr(id, '.') && isdigit((unsigned char)strrchr(id, '.')[1]));
        free(id);
    }
    strv_free(&steps);
    return has;
}

static const char *find_node(const struct strv *descriptions, const char *name)
{
    const char *found = "";
    char *start = str_format("NodeName=%s ", name);
    for (size_t i = 0; i < descriptions->count && !*found; i++)
        if (text_starts_with(descriptions->items[i], start))
            found = descriptions->items[i];
    free(start);
    return found;
}

/* The first node of each share stands for the others. Slurm is asked about all of those at once. */
static bool any_share_spans(const struct strv *env, const struct strv *lines)
{
    struct strv shares = {0};
    struct strv names = {0};
    struct strv descriptions = {0};
    for (size_t i = 0; i < lines->count; i++) {
        struct hosts nodes = {0};
        if (text_starts_with(lines->items[i], "Nodes=") && count_gpus(lines->items[i]) > 1)
            list_nodes(lines->items[i], &nodes);
        if (nodes.count) {
            strv_add(&shares, lines->items[i]);
            strv_add(&names, nodes.items[0].name);
        }
        hosts_free(&nodes);
    }
    char *list = strv_join(&names, ",");
    if (names.count)
        scontrol_show(env, "node", list, &descriptions, &(struct error){0});
    bool spans = false;
    for (size_t i = 0; i < shares.count && !spans; i++)
        spans = gpus_span_more_sockets(shares.items[i], find_node(&descriptions, names.items[i]));
    free(list);
    strv_free(&descriptions);
    strv_free(&names);
    strv_free(&shares);
    return spans;
}

/* Slurm 24.11 gives a step with --overlap only the GPUs beside the job's cores, if there are both
 * such and others. A step without it gets all, but would wait for any other step. */
static void avoid_overlap(const struct strv *env, const char *description, const char *job_id,
                          struct hosts *hosts)
{
    struct strv lines = {0};
    add_lines_of_job(&lines, description, job_id);
    bool avoids = any_share_spans(env, &lines) && !has_other_steps(env, job_id);
    for (size_t i = 0; i < hosts->count; i++)
        hosts->items[i].avoids_overlap = avoids;
    strv_free(&lines);
}

int gpus_inquire(const struct strv *env, const struct gpu_needs *needs, struct hosts *hosts,
                 struct error *err)
{
    static const char *const hints[] = {"SLURM_GPUS*", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS",
                                        "SLURM_TRES_PER_TASK", NULL};
    bool surely_has_gpus = false;
    for (size_t i = 0; i < env->count; i++)
        surely_has_gpus = surely_has_gpus || env_name_matches(env->items[i], hints);
    const char *job_id = env_get(env, "SLURM_JOB_ID");
    struct strv argv = {0};
    struct buffer description = {0};
    strv_add_each(&argv, "scontrol", "-d", "show", "job");
    strv_add(&argv, job_id);
    int result = capture_run((struct capture){&argv, env, NULL, MINUTE}, &description, err);
    gpus_read_job(buffer_text(&description), job_id, needs->per_node, hosts);
    if (!needs->must_overlap)
        avoid_overlap(env, buffer_text(&description), job_id, hosts);
    buffer_free(&description);
    strv_free(&argv);
    return result < 0 && surely_has_gpus
               ? fail_within(err, "cannot tell which GPUs Slurm job %s has: %s", job_id, err->text)
               : 0;
}

bool gpus_need_own_step(const struct host *host)
{
    return host->gpu_request && text_starts_with(host->gpu_request, OWN_STEP_FLAG);
}
