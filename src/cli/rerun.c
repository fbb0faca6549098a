/* rankrun rerun */
#include "base/env.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "control/git_state.h"
#include "job/identity.h"
#include "job/launchers/own_options.h"
#include "job/secrets.h"
#include "output/events.h"
#include "prepare/code/record.h"
#include "runs/registry.h"
#include "store/run_dir.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* The job digest of the run that this process repeats, or NULL. It is compared later, once the new
 * job's files have been read. */
static char *earlier_digest;

void command_compare_with_rerun(const struct job *job)
{
    char *digest = earlier_digest ? identity_digest(job) : NULL;
    if (digest && !text_equal(digest, earlier_digest))
        note(LEVEL_WARNING, "the job's settings differ from that run's: its job file, its profile "
                            "or a variable has changed");
    free(digest);
}

static void tell_of_differences(const struct known_run *run)
{
    const json_t *before = json_object_get(run->record->json, "git");
    json_t *now = git_state_read();
    char *path = path_join(run->directory, RUN_DIR_CODE);
    char *snapshot = path_join(run->directory, RUN_DIR_SNAPSHOT);
    char *changes = code_record_find_changes(path, snapshot);
    bool has_moved = json_is_object(before) &&
                     !text_equal(json_text_at(before, "commit"), json_text_at(now, "commit"));
    if (has_moved)
        note(LEVEL_WARNING, "that run was at commit %.12s, and this one is at %.12s",
             json_text_at(before, "commit"),
             json_is_object(now) ? json_text_at(now, "commit") : "none");
    if (json_is_false(json_object_get(before, "is_clean")))
        note(LEVEL_NEWS, "that run had changes that were not committed");
    if (changes)
        note(LEVEL_WARNING, "the code has changed since: %.600s", changes);
    else if (path_exists(path) && !has_moved)
        note(LEVEL_NEWS, "the code is as it was");
    free(changes);
    free(snapshot);
    free(path);
    json_decref(now);
}

/* The earlier run keeps its directory. A --run-dir among the program's arguments stays. */
static void drop_run_directory(struct strv *words)
{
    struct strv settings = {0};
    size_t at = 2; /* after "rankrun run" or "rankrun submit" */
    for (size_t next = 0; (next = own_option_read(words, at, &settings)) > at; at = next) {
        while (env_get(&settings, "--run-dir") && next > at)
            strv_remove(words, --next);
        strv_free(&settings);
    }
}

static int read_words(const struct known_run *run, struct strv *words, struct error *err)
{
    const json_t *line = json_object_get(run->record->json, "command_line");
    const char *directory = json_text_at(run->record->json, "directory");
    bool has_secret = false;
    for (size_t i = 0; i < json_array_size(line) && json_is_string(json_array_get(line, i)); i++) {
        strv_add(words, json_string_value(json_array_get(line, i)));
        has_secret = has_secret || strstr(words->items[i], MASKED_VALUE);
    }
    if (words->count < 3 ||
        !(text_equal(words->items[1], "run") || text_equal(words->items[1], "submit")))
        return fail(err,
                    "run %s has no command line on record, being older than rerun or part of a "
                    "sweep; type the command again",
                    run->record->run_id);
    if (run->record->slurm && !json_is_true(json_object_get(run->record->slurm, "is_own")) &&
        !getenv("SLURM_JOB_ID"))
        return fail(err,
                    "run %s ran in an allocation of your own, and would now run on this machine; "
                    "start it inside sbatch or salloc",
                    run->record->run_id);
    if (registry_is_live(run) || text_equal(run->status, STATUS_SILENT))
        return fail(
            err, "run %s is %s still, and two copies would write to the same files; stop it first",
            run->record->run_id, run->status);
    if (chdir(directory) < 0)
        return fail(err, "cannot enter %s, where that run was started: %s; restore the directory",
                    directory, strerror(errno));
    setenv("PWD", directory, 1);
    drop_run_directory(words);
    char *shown = text_command_line(words);
    int result = has_secret ? fail(err,
                                   "the record does not keep secrets; in %s, type this with their "
                                   "values in place of " MASKED_VALUE ":\n  %s",
                                   directory, shown)
                            : 0;
    if (result == 0)
        note(LEVEL_NEWS, "in %s: %s", directory, shown);
    free(shown);
    return result;
}

static int prepare_rerun(struct job *job, const struct command_flags *flags, void *context,
                         struct error *err)
{
    struct strv *words = context;
    struct known_runs runs = {0};
    int result = job->command.count
                     ? registry_find(&job->command, false, &runs, err)
                     : fail(err, "expected the run to start again; try 'rankrun rerun latest'");
    if (result == 0)
        result = read_words(runs.items, words, err);
    if (result == 0) {
        tell_of_differences(runs.items);
        earlier_digest = str_copy(runs.items->record->job_digest);
    }
    if (result < 0 || flags->sync.dry_run)
        strv_free(words);
    registry_free(&runs);
    return result;
}

int command_rerun(const struct invocation *invocation)
{
    struct strv words = {0};
    int status = command_with_job(invocation, prepare_rerun, &words);
    if (words.count) {
        bool is_queued = text_equal(words.items[1], "submit");
        status = (is_queued ? command_submit : command_named_run)(
            &(struct invocation){words.items[1], words.items + 2, is_queued});
    }
    str_replace(&earlier_digest, NULL);
    strv_free(&words);
    return status;
}
