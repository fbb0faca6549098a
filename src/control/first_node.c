#include "control/first_node.h"

#include "base/capture.h"
#include "base/env.h"
#include "base/file.h"
#include "base/file_system.h"
#include "base/text.h"
#include "engine/ssh/command.h"
#include "job/host_select.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Many sites let no ssh through to a node, and their users are not to wait long for that. */
#define ANSWER_TIMEOUT (5 * SECOND)
#define LACKING "rankrun-lacks-directory"

static bool has_slurm_argument(const struct job *job, const char *const *starts)
{
    for (size_t i = 0; i < job->slurm_args.count; i++)
        for (const char *const *start = starts; *start; start++)
            if (text_starts_with(job->slurm_args.items[i], *start))
                return true;
    return false;
}

static bool is_among(const struct hosts *hosts, size_t most, const char *name)
{
    for (size_t i = 0; i < min_size(hosts->count, most); i++)
        if (text_equal(hosts->items[i].name, name))
            return true;
    return false;
}

/* Each line is a partition, with a star if that is the default one, and a node. */
static char *choose_node(const struct job *job, const struct strv *lines)
{
    struct hosts named = {0};
    struct hosts excluded = {0};
    struct strv warnings = {0};
    struct error err;
    bool are_named = job_names_hosts(job);
    int result = are_named
                     ? host_select_gather(job, &(struct allocation){0}, "", &named, &warnings, &err)
                     : host_select_read_excluded(job, &excluded, &err);
    size_t asked_for = job->nodes ? job->nodes + job->spares : SIZE_MAX;
    char *chosen = NULL;
    for (size_t i = 0; result == 0 && i < lines->count && !chosen; i++) {
        const char *node = strchr(lines->items[i], ' ');
        bool is_of_partition = job->partition || strstr(lines->items[i], "* ");
        if (node && (are_named ? is_among(&named, asked_for, node + 1)
                               : is_of_partition && !is_among(&excluded, SIZE_MAX, node + 1)))
            chosen = str_copy(node + 1);
    }
    strv_free(&warnings);
    hosts_free(&excluded);
    hosts_free(&named);
    return chosen;
}

char *first_node_guess(const struct job *job, const struct strv *slurm_env)
{
    static const char *const choosers[] = {
        "-w", "--nodelist",  "-F", "--nodefile", "-x",      "--exclude", "-C", "--constraint",
        "-p", "--partition", "-M", "--cluster",  "--batch", "--reserv",  NULL};
    if (has_slurm_argument(job, choosers))
        return NULL;
    struct strv argv = {0};
    struct buffer said = {0};
    struct strv lines = {0};
    strv_add_each(&argv, "sinfo", "--noheader", "--Node", "--responding", "--format=%P %N");
    if (job->partition)
        strv_printf(&argv, "--partition=%s", job->partition);
    if (capture_run((struct capture){&argv, slurm_env, NULL, ANSWER_TIMEOUT}, &said,
                    &(struct error){0}) == 0)
        text_add_saved_lines(buffer_text(&said), &lines);
    char *node = choose_node(job, &lines);
    strv_free(&lines);
    buffer_free(&said);
    strv_free(&argv);
    return node;
}

static bool node_lacks(const struct job *job, char *node, const char *directory,
                       const struct strv *env)
{
    struct ssh_settings ssh = ssh_settings_of(job);
    strv_free(&ssh.arguments); /* --engine-arg is meant for srun here */
    struct strv argv = {0};
    struct buffer command = {0};
    struct buffer said = {0};
    ssh_add_command(&argv, &ssh, &(struct host){.name = node}, NULL);
    ssh_settings_free(&ssh);
    buffer_add_text(&command, "test -d ");
    text_add_quoted(&command, directory);
    buffer_add_text(&command, " || echo " LACKING);
    strv_add_owned(&argv, buffer_take(&command));
    bool does = capture_run((struct capture){&argv, env, NULL, ANSWER_TIMEOUT}, &said,
                            &(struct error){0}) == 0 &&
                strstr(buffer_text(&said), LACKING);
    buffer_free(&said);
    strv_free(&argv);
    return does;
}

int first_node_check_directory(const struct job *job, const struct strv *slurm_env,
                               struct error *err)
{
    static const char *const outputs[] = {"-o", "--output", "-D", "--chdir", NULL};
    /* An earlier job may make the directory. */
    static const char *const waits[] = {"-d", "--dependency", NULL};
    bool may_do_without = (job->chdir || job->role_count) &&
                          (has_slurm_argument(job, outputs) || env_get(slurm_env, "SBATCH_OUTPUT"));
    char *directory = getcwd(NULL, 0);
    char *node = directory && !may_do_without && !has_slurm_argument(job, waits) &&
                         storage_of(directory) != STORAGE_CLUSTER
                     ? first_node_guess(job, slurm_env)
                     : NULL;
    int result = node && node_lacks(job, node, directory, slurm_env)
                     ? fail(err,
                            "%s: cannot enter the directory %s, where the job and its output would "
                            "be; submit from a directory that the nodes share, or copy this one "
                            "with --hosts and '--sync .'",
                            node, directory)
                     : 0;
    free(node);
    free(directory);
    return result;
}

/* Homes that are not shared have the same path on each host. So the node is asked for a directory
 * that was made just now. */
bool first_node_cannot_see(const struct job *job, const struct strv *slurm_env, const char *path)
{
    char *existing = path_tidy(path);
    while (!path_is_directory(existing) && strlen(existing) > 1) {
        str_replace(&existing, path_directory(existing));
        str_replace(&existing, path_tidy(existing));
    }
    char *probe = str_format("%s/.rankrun-probe-%s", existing, job->run_id);
    char *node = storage_of(existing) == STORAGE_CLUSTER ? NULL : first_node_guess(job, slurm_env);
    bool cannot = false;
    if (node && mkdir(probe, PRIVATE_DIRECTORY) == 0) {
        cannot = node_lacks(job, node, probe, slurm_env);
        rmdir(probe);
    }
    free(node);
    free(probe);
    free(existing);
    return cannot;
}
