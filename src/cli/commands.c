#include "cli/commands.h"

#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/help.h"
#include "cli/job_help.h"
#include "cli/program_checks.h"
#include "control/batch_job.h"
#include "control/slurm_run.h"
#include "job/config/compose.h"
#include "job/config/files.h"
#include "job/launchers/inner.h"
#include "job/launchers/outer.h"
#include "job/launchers/own_options.h"
#include "output/events.h"
#include "output/notes.h"
#include "store/run_dir.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct job_command {
    const struct invocation *invocation;
    const struct job *typed_job; /* what the command line alone says */
    struct typed typed;
    struct strv words; /* the whole command line, before secrets are blanked out of it */
    job_fn *perform;
    void *context;
};

static int check_launchers(const struct job_command *command, const struct job *job,
                           struct error *err)
{
    if (job->verb != VERB_RUN && job->verb != VERB_PLAN && job->verb != VERB_SUBMIT &&
        job->verb != VERB_BENCH)
        return 0;
    struct strv env = {0};
    strv_add_array(&env, environ);
    bool is_queued = command->invocation->is_queued;
    bool has_hosts = is_queued || allocation_scheduler(&env) != SCHEDULER_NONE;
    /* Only a sweep's cases have a whole command, and a job file's is checked in each of those. */
    bool is_sweep = job->verb == VERB_BENCH;
    int result = is_sweep && job->file ? 0
                                       : inner_launcher_check(is_sweep ? command->typed_job : job,
                                                              &command->typed, has_hosts, err);
    if (result == 0 && !is_queued && !job->is_submitted)
        result = outer_launcher_check(job, &command->typed, &env, err);
    strv_free(&env);
    return result;
}

static int perform_job(const struct job_command *command, struct job *job,
                       const struct command_flags *flags, struct error *err)
{
    events_set_level(events_level_of(job));
    strv_add_all(&job->typed_words, &command->words);
    return program_check(job, err) < 0 || check_launchers(command, job, err) < 0
               ? -1
               : command->perform(job, flags, command->context, err);
}

/* Call this before the secrets are blanked out of the words. */
static struct typed read_typed(const struct invocation *invocation)
{
    struct strv words = {0};
    bool is_queued_sweep = invocation->is_queued && text_equal(invocation->verb, "bench");
    struct typed typed = {.verb = is_queued_sweep ? "submit bench" : invocation->verb};
    strv_add_array(&words, invocation->words);
    own_options_read(&words, 0, &typed.options);
    strv_free(&words);
    return typed;
}

static int perform_with_files(struct arguments *arguments, struct job_command *command,
                              struct error *err)
{
    const struct job *typed = &arguments->job;
    if (files_load(&arguments->config, typed, batch_job_has_started() ? BATCH_JOB_FILES : NULL,
                   err) < 0)
        return -1;
    arguments->config.is_for_queue = command->invocation->is_queued;
    if (arguments->flags.help)
        return job_help_print(&arguments->config);
    struct job job;
    struct command_flags flags;
    command_flags_init(&flags);
    job_init(&job, typed->verb, typed->run_id);
    job.file = str_copy_or_null(typed->file);
    job.is_submitted = typed->is_submitted;
    int status =
        compose_job(&arguments->config, &typed->command, arguments->has_dashes, &job, &flags, err);
    command->typed.has_command = !typed->file || (job.command.count == typed->command.count &&
                                                  (job.module == NULL) == (typed->module == NULL));
    if (status == 0)
        status = perform_job(command, &job, &flags, err);
    command_flags_free(&flags);
    job_free(&job);
    return status;
}

int command_with_job(const struct invocation *invocation, job_fn *perform, void *context)
{
    struct arguments arguments = {0};
    struct job *job = &arguments.job;
    struct error err = {0};
    struct strv words = {0};
    strv_add(&words, "rankrun");
    if (invocation->is_queued && !text_equal(invocation->verb, "submit"))
        strv_add(&words, "submit");
    strv_add(&words, invocation->verb);
    strv_add_array(&words, invocation->words);
    char *run_id = run_id_of_submission();
    bool is_submitted = run_id != NULL;
    if (!run_id && text_equal(invocation->verb, "run"))
        run_id = slurm_run_find_requeued(&words);
    run_id = run_id ? run_id : run_id_create();
    unsigned verb = VERB_RUN;
    choice_find(VERB_WORDS, invocation->verb, &verb);
    job_init(job, verb, run_id);
    command_flags_init(&arguments.flags);
    job->is_submitted = is_submitted;
    struct job_command command = {invocation, job, read_typed(invocation), words, perform, context};
    command.typed.has_command = true;
    int status = arguments_parse(invocation->words, &arguments, &err);
    for (size_t i = 0; i < arguments.flags.bench.varied.count; i++)
        job->has_varied_ranks = job->has_varied_ranks ||
                                text_starts_with(arguments.flags.bench.varied.items[i], "ranks");
    if (status == 0 && arguments.flags.help && !job->file)
        status = help_print(invocation->verb);
    else if (status == 0 &&
             (job->file || job->site || job->assignments.count || job->verb == VERB_BENCH))
        status = perform_with_files(&arguments, &command, &err);
    else if (status == 0)
        status =
            job_finish(job, &err) < 0 ? -1 : perform_job(&command, job, &arguments.flags, &err);
    strv_free(&command.typed.options);
    strv_free(&words);
    command_flags_free(&arguments.flags);
    job_free(job);
    job_config_free(&arguments.config);
    free(run_id);
    return status < 0 ? command_refuse(&err) : status;
}

static int perform_run_spec(struct job *job, const struct command_flags *flags, void *context,
                            struct error *err)
{
    run_spec_fn *perform = *(run_spec_fn **)context;
    struct run_spec spec;
    int status = run_spec_prepare(&spec, job, NULL, err);
    *err->text = status ? *err->text : '\0';
    if (status == 0)
        status = perform(&spec, flags, err);
    run_spec_free(&spec);
    return status;
}

int command_with_run_spec(const struct invocation *invocation, run_spec_fn *perform)
{
    return command_with_job(invocation, perform_run_spec, &perform);
}

int command_refuse(const struct error *err)
{
    note(err->kind == ERROR_STOPPED ? LEVEL_NEWS : LEVEL_ERROR, "%s", err->text);
    return error_exit_status(err);
}

int command_print(struct buffer *owned)
{
    struct error err;
    bool failed =
        fd_write_all(STDOUT_FILENO, owned->data, owned->length) < owned->length && errno != EPIPE;
    if (failed)
        error_set(&err, "cannot write to standard output: %s", strerror(errno));
    buffer_free(owned);
    return failed ? command_refuse(&err) : 0;
}

int command_conclude(struct buffer *result, int status, struct error *err)
{
    int printing = command_print(result);
    if (status > 0 && *err->text)
        note_print(LEVEL_ERROR, err->text);
    return status ? status : printing;
}

void command_warn(const struct strv *warnings)
{
    for (size_t i = 0; i < warnings->count; i++)
        note(LEVEL_WARNING, "%s", warnings->items[i]);
}
