#include "agent/monitor/inner_launchers.h"

#include "agent/ranks/proc_tree.h"
#include "base/digest.h"
#include "base/env.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/text.h"
#include "job/launchers/inner.h"
#include "job/launchers/line.h"
#include "machine/linkage.h"

#include <stdlib.h>
#include <unistd.h>

/* Launchers mostly start early and then stay, so the looks grow ever rarer. */
#define FIRST_INTERVAL 25
#define LONGEST_INTERVAL (30 * SECOND)
enum { INTERVALS_IN_AGE = 8, LARGEST_LIST = 1 << 20 };

struct inner_launchers {
    struct channel *channel;
    struct event *timer;
    millis began;
    struct numbers reported; /* processes */
    bool expects_mpi_world;
};

static void read_list(pid_t pid, const char *name, struct strv *list)
{
    char *path = str_format("/proc/%d/%s", pid, name);
    struct buffer bytes = {0};
    if (file_read(path, LARGEST_LIST, &bytes) == 0)
        strv_add_packed(list, buffer_text(&bytes), bytes.length);
    buffer_free(&bytes);
    free(path);
}

/* A Python program that runs mpirun uses it as a tool, as for a simulation of each rank's own. */
static bool is_under_python(const struct proc_tree *tree, const struct proc_info *process)
{
    while ((process = proc_tree_find(tree, process->parent)))
        if (process_is_python(process->pid))
            return true;
    return false;
}

/* Scripts use srun to ask a node for its address, or to prepare it. */
static bool runs_helper_command(const struct strv *words, const struct launcher_line *line)
{
    const char *program = path_last_name(words->items[line->program]);
    return text_equal(env_get(&line->settings, KEY_RANKS), "1") ||
           text_lists_word("hostname ip echo true mkdir cp rm ls cat tar rsync nvidia-smi", program,
                           strlen(program));
}

/* A helper of the launcher's has the launcher's own variables. Launchers that have met through
 * c10d may hand rank 0 on when one more joins, so there a worker counts only for a
 * lone launcher. */
static bool is_first_worker(pid_t pid, const struct launcher_line *line,
                            const struct strv *launchers_env)
{
    static const char *const names[] = {"RANK", "WORLD_SIZE", "MASTER_PORT", "LOCAL_SIZE",
                                        "TORCHELASTIC_ERROR_FILE"};
    struct strv env = {0};
    read_list(pid, "environ", &env);
    bool differs = false;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        differs =
            differs || !text_equal(env_text(&env, names[i]), env_text(launchers_env, names[i]));
    bool has_met = text_equal(env_get(&line->settings, KEY_BACKEND), "c10d") &&
                   env_number(&env, "GROUP_WORLD_SIZE") > 1;
    bool is_first = differs && !has_met && text_equal(env_get(&env, "RANK"), "0");
    strv_free(&env);
    return is_first;
}

/* Of launchers that make one world together, only one starts a rank 0. */
static bool leads_a_world(const struct proc_tree *tree, const struct proc_info *process,
                          const struct launcher_line *line)
{
    struct strv env = {0};
    read_list(process->pid, "environ", &env);
    /* torchrun's flags tell before it has workers. Other launchers may read hosts from a file. */
    bool leads = text_starts_with(line->kind->modules, "torch.") && env.count &&
                 !env_get(&env, "PET_NNODES") && launcher_line_nodes(line) == 1;
    for (size_t i = 0; i < tree->count && !leads; i++)
        leads = tree->members[i].parent == process->pid &&
                is_first_worker(tree->members[i].pid, line, &env);
    strv_free(&env);
    return leads;
}

/* A digest of the launcher's program and directory. The launcher's flags are left out, because a
 * port may be random. */
static char *describe_work(pid_t pid, const struct strv *words, const char *launcher,
                           size_t program)
{
    struct buffer work = {0};
    char *link = str_format("/proc/%d/cwd", pid);
    char *directory = realpath(link, NULL);
    char *jobs_directory = realpath(".", NULL); /* which may differ between hosts, as homes do */
    const char *within =
        directory && jobs_directory ? path_inside(directory, jobs_directory) : NULL;
    buffer_printf(&work, "%s\n%s", launcher, within ? within : directory ? directory : "");
    free(jobs_directory);
    for (size_t i = program; i < words->count; i++)
        buffer_printf(&work, "\n%s", words->items[i]);
    char *digest = str_format("%llx", (unsigned long long)digest_bytes(work.data, work.length));
    buffer_free(&work);
    free(directory);
    free(link);
    return digest;
}

static void report(struct inner_launchers *watch, const struct proc_info *process,
                   struct inner_world world)
{
    struct message message = {.type = MSG_INNER_WORLD, .inner_world = world};
    numbers_add(&watch->reported, (uint32_t)process->pid);
    channel_send(watch->channel, &message);
    message_free(&message);
}

/* A compiled program that calls MPI_Init with no launcher above it forms a world of one. */
static bool is_lone_mpi_program(const struct proc_tree *tree, const struct proc_info *process)
{
    static const char *const starts[] = {"MPI_Init",         "MPI_Init_thread", "mpi_init_",
                                         "mpi_init_thread_", "mpi_init_f08_",   NULL};
    static const char *const launched[] = {"PMI_*",       "PMIX_RANK", "OMPI_COMM_WORLD_RANK",
                                           "PALS_RANKID", "HYDRA_*",   NULL};
    if (process->parent == getpid() || process_is_shell(process->pid) ||
        process_is_python(process->pid) || is_under_python(tree, process))
        return false;
    char *program = str_format("/proc/%d/exe", process->pid);
    struct strv libraries = {0};
    struct strv env = {0};
    bool is_lone = false;
    linkage_list(program, &libraries);
    for (size_t i = 0; i < libraries.count; i++)
        is_lone = is_lone || text_starts_with(libraries.items[i], "libmpi");
    if (is_lone && linkage_names_any(program, starts))
        read_list(process->pid, "environ", &env);
    for (size_t i = 0; i < env.count; i++)
        is_lone = is_lone && !env_name_matches(env.items[i], launched);
    is_lone = is_lone && env.count;
    strv_free(&env);
    strv_free(&libraries);
    free(program);
    return is_lone;
}

static void examine(struct inner_launchers *watch, const struct proc_tree *tree,
                    const struct proc_info *process)
{
    struct strv words = {0};
    struct launcher_line line;
    read_list(process->pid, "cmdline", &words);
    if (words.count == 0 || !launcher_line_read(&words, &line)) {
        if (words.count && watch->expects_mpi_world && is_lone_mpi_program(tree, process))
            report(watch, process,
                   (struct inner_world){
                       (uint32_t)process->session, describe_work(process->pid, &words, "", 0),
                       str_format("the MPI program %s", words.items[0]),
                       str_copy("add --mpi, or --framework none if the ranks are independent")});
        strv_free(&words);
        return;
    }
    bool is_wrapper = line.target.start > 0;
    bool is_world = !is_wrapper &&
                    (line.kind->joins_peers
                         ? line.kind->flags && leads_a_world(tree, process, &line)
                         : !runs_helper_command(&words, &line) && !is_under_python(tree, process));
    if (is_world)
        report(watch, process,
               (struct inner_world){(uint32_t)process->session,
                                    describe_work(process->pid, &words, line.name, line.program),
                                    str_copy(line.name), inner_launcher_advise(&words)});
    launcher_line_free(&line);
    strv_free(&words);
}

static bool was_reported(const struct inner_launchers *watch, pid_t pid)
{
    for (size_t i = 0; i < watch->reported.count; i++)
        if (watch->reported.items[i] == (uint32_t)pid)
            return true;
    return false;
}

static void on_look_due(EVENT_ARGS)
{
    struct inner_launchers *watch = context;
    struct proc_tree tree = {0};
    proc_tree_scan(&tree);
    for (size_t i = 0; i < tree.count; i++)
        if (!was_reported(watch, tree.members[i].pid))
            examine(watch, &tree, &tree.members[i]);
    proc_tree_free(&tree);
    millis interval = FIRST_INTERVAL + ((clock_now() - watch->began) / INTERVALS_IN_AGE);
    timer_start(watch->timer, min_millis(interval, LONGEST_INTERVAL));
}

struct inner_launchers *inner_launchers_watch(struct channel *channel, bool expects_mpi_world)
{
    struct inner_launchers *watch = mem_array(1, sizeof *watch);
    *watch = (struct inner_launchers){
        channel, loop_timer(on_look_due, watch), clock_now(), {0}, expects_mpi_world};
    timer_start(watch->timer, FIRST_INTERVAL);
    return watch;
}

void inner_launchers_destroy(struct inner_launchers *watch)
{
    if (!watch)
        return;
    event_release(&watch->timer);
    numbers_free(&watch->reported);
    free(watch);
}
