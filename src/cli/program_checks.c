#include "cli/program_checks.h"

#include "base/env.h"
#include "base/file.h"
#include "base/regex.h"
#include "base/status.h"
#include "base/text.h"
#include "job/launchers/wrappers.h"
#include "output/notes.h"

#include <stdlib.h>

enum { SCRIPT_HEAD_SIZE = 8 << 10 };

static const char *name_program(const struct job *job)
{
    return job->module || job->role_count || job->command.count == 0 ? "" : job->command.items[0];
}

static bool is_on_path(const char *name)
{
    char *path = path_search(getenv("PATH"), (const char *const[]){name, NULL});
    bool is_found = path != NULL;
    free(path);
    return is_found;
}

bool program_is_here(const char *name)
{
    return is_on_path(name) || path_is_file(name);
}

int program_check(const struct job *job, struct error *err)
{
    const char *program = name_program(job);
    int length = (int)env_name_length(program);
    /* Every start comes here, so the pattern is compiled only for a word that may match. */
    if (!program[length] || !regex_matches("^[A-Za-z_]\\w*=", program) || path_exists(program))
        return 0;
    return fail_with(STATUS_NOT_FOUND, err,
                     "%.*s=... is no program, as no shell reads the line; write -e %.*s=VALUE",
                     length, program, length, program);
}

static bool may_bring_programs(const struct job *job)
{
    return job->venv || job->setup.count || job->prepend.count || job->container;
}

/* sbatch's -q takes a value, which rankrun would take for the program. */
static bool has_qos_for_program(const struct job *job)
{
    const struct strv *typed = &job->typed_words;
    const char *program = name_program(job);
    size_t count = job->command.count;
    return count > 1 && typed->count > count &&
           text_equal(typed->items[typed->count - count - 1], "-q") &&
           regex_matches("^[\\w-]+$", program) && !may_bring_programs(job) &&
           !program_is_here(program);
}

/* The job's script if that has lines for sbatch, or else NULL. */
static const char *find_batch_script(const struct job *job)
{
    char head[SCRIPT_HEAD_SIZE] = "";
    const char *script = *name_program(job) ? wrappers_find_target(&job->command).name : "";
    if (path_is_file(script))
        file_read_start(script, head, sizeof head);
    return regex_matches("(?m)^#SBATCH\\s", head) ? script : NULL;
}

static bool states_request(const struct job *job)
{
    return job->nodes || job->ranks || job->ranks_per_node || job->time || job_names_hosts(job) ||
           job_describes_allocation(job);
}

/* The nodes may have a file that this machine lacks. More likely, the job would wait and fail. */
static char *describe_missing(const struct job *job)
{
    const char *program = name_program(job);
    if (*program == '~' || job->container || job->chdir)
        return NULL;
    if (strchr(program, '/') || text_ends_with(program, ".py"))
        return path_exists(program)
                   ? NULL
                   : str_format(
                         "%s does not exist here, and the job will fail unless the nodes have it",
                         program);
    return path_is_file(program) && !is_on_path(program) && !may_bring_programs(job)
               ? str_format("%s is not on PATH; for the file in this directory, write ./%s",
                            program, program)
               : NULL;
}

int program_check_submission(const struct job *job, struct error *err)
{
    if (has_qos_for_program(job))
        return fail(
            err,
            "-q is rankrun's --quiet, and %s is no program here; for Slurm's QOS, give --qos %s",
            name_program(job), name_program(job));
    const char *script = find_batch_script(job);
    if (script && !states_request(job))
        return fail(
            err,
            "%s has #SBATCH lines, which rankrun does not read, and each rank would run the "
            "script; queue it with sbatch, or give the request as options, such as -N and --time",
            script);
    char *warning = describe_missing(job);
    if (!warning && script)
        warning = str_format(
            "the #SBATCH lines of %s are not read; only rankrun's options make the request",
            script);
    if (warning && !job->quiet)
        note_print(LEVEL_WARNING, warning);
    free(warning);
    return 0;
}
