#include "engine/slurm/gpus.h"

#include "base/capture.h"
#include "base/env.h"
#include "base/text.h"
#include "job/hostlist.h"
#include "job/ranges.h"

#include <stdlib.h>

#define OWN_STEP_FLAG "--gpus="

/* Counts what "GRES=gpu:a100:2(IDX:0,3),gpu:t4:1(IDX:4)" lists. */
static uint32_t count_gpus(const char *line)
{
    uint32_t count = 0;
    for (const char *at = strstr(line, "GRES"); at && (at = strstr(at, "gpu"));
         at += strcspn(at, ")")) {
        const char *open =
            strchr("=,", at[-1]) && strchr(":(", at[3]) ? strchr(at, '(') : NULL; /* not gpumem */
        if (open && text_starts_with(open, "(CNT:"))
            count += (uint32_t)strtoul(open + strlen("(CNT:"), NULL, 10);
        if (!open || !text_starts_with(open, "(IDX:"))
            continue;
        const char *list = open + strlen("(IDX:");
        char *pattern = str_format("[%.*s]", (int)strcspn(list, ")"), list);
        struct strv indices = {0};
        ranges_expand(pattern, &indices, &(struct error){""});
        count += (uint32_t)indices.count;
        strv_free(&indices);
        free(pattern);
    }
    return count;
}

static void note_nodes(const char *line, uint32_t count, uint32_t least,
                       const struct host_index *index)
{
    const char *list = line + strlen("Nodes=");
    char *names = str_slice(list, strcspn(list, " "));
    struct hosts nodes = {0};
    hostlist_parse(&nodes, names, NULL, &(struct error){""});
    for (size_t i = 0; i < nodes.count; i++) {
        struct host *host = host_index_find(index, nodes.items[i].name);
        if (host && count > least)
            str_replace(&host->gpu_request, str_format(OWN_STEP_FLAG "%u", count));
        else if (host)
            str_replace(&host->gpu_request,
                        count ? str_format("--gpus-per-node=%u", count) : str_copy("--gres=none"));
    }
    hosts_free(&nodes);
    free(names);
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

void gpus_read_job(const char *description, const char *job_id, struct hosts *hosts)
{
    static const char *const awkward[] = {"TresPerTask", "TresPerJob", "TresPerSocket", NULL};
    struct strv lines = {0};
    add_lines_of_job(&lines, description, job_id);
    bool is_awkward = false;
    bool is_per_node = false;
    bool has_gpus = false;
    uint32_t least = UINT32_MAX;
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i];
        is_awkward = is_awkward || (env_name_matches(line, awkward) && strstr(line, "gpu"));
        is_per_node =
            is_per_node || (text_starts_with(line, "TresPerNode=") && strstr(line, "gpu"));
        if (text_starts_with(line, "Nodes=")) {
            uint32_t count = count_gpus(line);
            least = (uint32_t)min_size(least, count);
            has_gpus = has_gpus || count;
        }
    }
    bool must_name = has_gpus && (is_awkward || !is_per_node);
    struct host_index index = host_index_make(hosts);
    for (size_t i = 0; must_name && i < lines.count; i++)
        if (text_starts_with(lines.items[i], "Nodes="))
            note_nodes(lines.items[i], count_gpus(lines.items[i]), least, &index);
    host_index_free(&index);
    strv_free(&lines);
}

int gpus_inquire(const struct strv *env, struct hosts *hosts, struct error *err)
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
    gpus_read_job(buffer_text(&description), job_id, hosts);
    buffer_free(&description);
    strv_free(&argv);
    return result < 0 && surely_has_gpus
               ? fail(err, "cannot tell which GPUs Slurm job %s has: %s", job_id, err->text)
               : 0;
}

bool gpus_need_own_step(const struct host *host)
{
    return host->gpu_request && text_starts_with(host->gpu_request, OWN_STEP_FLAG);
}
