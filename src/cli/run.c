/* rankrun run */
#include "control/run.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/command_hints.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/program_checks.h"
#include "control/detach.h"
#include "control/peer.h"
#include "engine/join/rendezvous.h"
#include "output/events.h"
#include "prepare/snapshot.h"
#include "prepare/sync/sync.h"
#include "runs/waiting.h"
#include "store/run_dir.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* A first host that replaces another goes on with the same run. If that run's directory can be seen
 * from here, the run goes on in it too. */
static struct stored_run *take_over_run(struct job *job, const struct rendezvous *rendezvous,
                                        char **directory)
{
    const char *run_id = rendezvous ? rendezvous_standing(rendezvous)->run_id : NULL;
    if (!run_id)
        return NULL;
    job->run_id = run_id;
    *directory = job->run_dir ? str_copy(job->run_dir) : run_dir_usual_place(run_id);
    struct stored_run *earlier =
        *directory ? stored_run_load(*directory, true, &(struct error){0}) : NULL;
    if (earlier && text_equal(earlier->run_id, run_id))
        return earlier;
    stored_run_destroy(earlier);
    return NULL;
}

static int run_prepared(struct job *job, struct run_spec *spec, struct slurm_run *slurm_run,
                        struct error *err)
{
    if (spec->is_peer)
        return command_conclude(&(struct buffer){0}, peer_attend(job, err), err);
    slurm_run_note_allocation(slurm_run, &spec->env, job->is_submitted || spec->own_salloc);
    int status = sync_beforehand(spec);
    const char *own_id = job->run_id;
    char *directory = NULL;
    struct stored_run *taken_over = take_over_run(job, spec->rendezvous, &directory);
    struct run_request request = {.goal = GOAL_RUN,
                                  .time_limit = spec->time_limit,
                                  .earlier = taken_over ? taken_over : slurm_run->earlier,
                                  .directory = taken_over ? directory : slurm_run->directory,
                                  .slurm_run = slurm_run};
    status = status ? status : run_perform(spec, request, err);
    rendezvous_dismiss(spec->rendezvous, status < 0 ? STATUS_OWN_FAILURE : status,
                       status < 0 ? err->text : NULL);
    job->run_id = own_id;
    stored_run_destroy(taken_over);
    free(directory);
    return status;
}

/* A run that is submitted or continued has its snapshot already. */
static int use_snapshot(struct job *job, const struct slurm_run *slurm_run, struct error *err)
{
    struct run_dir directory = {0};
    int result = 0;
    if (slurm_run->earlier)
        snapshot_apply(job, slurm_run->directory);
    else if (job->is_submitted &&
             path_exists_in(job->run_dir, RUN_DIR_SNAPSHOT)) /* a task of an array */
        snapshot_apply(job, job->run_dir);
    else if (job->is_submitted)
        result = fail(err,
                      "this node does not see the snapshot in %s; give --run-dir a directory that "
                      "the nodes share",
                      job->run_dir);
    else if (run_dir_open(&directory, job->run_dir, job->run_id, err) < 0 ||
             snapshot_make(job, directory.path, err) < 0)
        result = -1;
    else
        snapshot_apply(job, directory.path);
    run_dir_close(&directory);
    return result;
}

/* prune finds only runs that have a record, so it would never delete this snapshot. */
static void remove_unused_snapshot(const struct job *job)
{
    char *directory = job->run_dir ? str_copy(job->run_dir) : run_dir_usual_place(job->run_id);
    if (directory && !path_exists_in(directory, RUN_FILE) && !run_dir_is_held(directory)) {
        snapshot_remove(directory);
        if (!job->run_dir)
            rmdir(directory);
    }
    free(directory);
}

static int run_here(struct job *job, struct error *err)
{
    struct slurm_run slurm_run;
    struct run_spec spec = {0};
    int status = slurm_run_begin(&slurm_run, job, err);
    if (status == 0) { /* the user's own script must not go on as if the training were done */
        status = job->is_submitted ? 0 : STATUS_SIGNAL_BASE + SIGTERM;
    } else if (status > 0) {
        job->run_id = slurm_run.earlier ? slurm_run.earlier->run_id : job->run_id;
        status = job->snapshot && use_snapshot(job, &slurm_run, err) < 0
                     ? -1
                     : run_spec_prepare(&spec, job, NULL, err);
        *err->text = status ? *err->text : '\0';
        status = status ? status : run_prepared(job, &spec, &slurm_run, err);
        if (job->snapshot && !job->is_submitted)
            remove_unused_snapshot(job);
    }
    run_spec_free(&spec);
    slurm_run_finish(&slurm_run, status < 0 ? error_exit_status(err) : status,
                     *err->text ? err->text
                                : "nothing was started; see the Slurm job's output file");
    return status;
}

static bool is_in_allocation(void)
{
    struct strv env = {0};
    strv_add_array(&env, environ);
    bool is_inside = allocation_scheduler(&env) != SCHEDULER_NONE;
    strv_free(&env);
    return is_inside;
}

/* A job under ssh needs this machine's keys, so it cannot become a batch job. */
static bool is_for_batch_job(const struct job *job)
{
    return !is_in_allocation() && run_spec_wants_allocation(job) && !job_is_joined(job) &&
           job->engine != ENGINE_SSH && job->engine != ENGINE_LOCAL;
}

/* Returns false if the job must be run from this machine after all. */
static bool detach_into_slurm(const struct job *job, int *status, struct error *err)
{
    struct submission submission = {0};
    *status = command_queue_job(&submission, job, err);
    bool is_settled =
        *status >= 0 || submission.may_be_queued || job->until_done || err->kind == ERROR_STOPPED;
    if (!is_settled)
        note(LEVEL_WARNING, "the job will depend on this machine, as it cannot be a batch job: %s",
             err->text);
    if (*status == 0)
        *status = waiting_await_start(submission.run_directory, err);
    if (*status == 0) {
        struct buffer news = {0};
        detach_add_news(&news, job, submission.run_directory);
        *status = command_print(&news);
    }
    submission_free(&submission);
    return is_settled;
}

static int run(struct job *job, const struct command_flags *flags, void *context, struct error *err)
{
    (void)flags;
    (void)context;
    int status = 0;
    command_compare_with_rerun(job);
    if (job->detach && !job->is_submitted &&
        ((is_for_batch_job(job) && detach_into_slurm(job, &status, err)) ||
         !detach_begin(&status, err)))
        return status;
    return run_here(job, err);
}

int command_named_run(const struct invocation *invocation)
{
    return command_with_job(invocation, run, NULL);
}

/* The first word may be a mistaken command. No option names other hosts, so a program that is
 * missing here can exist only on the nodes of an allocation. */
static int run_first_word(struct job *job, const struct command_flags *flags, void *context,
                          struct error *err)
{
    const char *word = job->command.items[0];
    const char *meant = command_hint_find(word);
    /* The system's kill would take a Slurm job's id for that of a process. */
    if (text_equal(word, "kill"))
        return fail_with(STATUS_NOT_FOUND, err,
                         "'kill' is no command of rankrun; did you mean 'rankrun stop'? For the "
                         "program, write 'rankrun run kill'");
    if (!meant || program_is_here(word))
        return run(job, flags, context, err);
    if (!is_in_allocation() || command_hint_is_exact(word))
        return fail_with(STATUS_NOT_FOUND, err,
                         "'%s' is no command of rankrun and no program on PATH; did you mean "
                         "'rankrun %s'?",
                         word, meant);
    int status = run(job, flags, context, err);
    if ((status < 0 ? error_exit_status(err) : status) == STATUS_NOT_FOUND)
        note(LEVEL_NEWS, "'%s' is no command of rankrun; did you mean 'rankrun %s'?", word, meant);
    return status;
}

int command_run(const struct invocation *invocation)
{
    const char *first = *invocation->words;
    if (help_is_asked(invocation->words) &&
        (!invocation->words[1] || command_find(invocation->words[1])))
        return help_print(invocation->words[1]);
    return command_with_job(invocation, first && *first != '-' ? run_first_word : run, NULL);
}
