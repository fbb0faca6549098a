/* Records which code a run has, and says when that changes. Helper processes do both, and the
 * ranks' start does not wait for them. */
#include "control/run/internal.h"

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "control/caller.h"
#include "control/git_state.h"
#include "job/launchers/wrappers.h"
#include "job/secrets.h"
#include "output/events.h"

#include <stdlib.h>

static void on_git_answer(void *context, struct captured *answer)
{
    struct run *run = context;
    recorder_add_detail(run->recorder, "git",
                        git_state_parse(answer->failure ? "" : buffer_text(&answer->out)));
}

void code_record_ask_git(struct run *run)
{
    struct strv argv = {0};
    bool is_known = json_object_get(recorder_record(run->recorder)->details, "git") != NULL;
    if (run->request.slurm_run && !is_known && git_state_add_command(&argv))
        capture_start(&run->git_question, &(struct capture){&argv, &run->spec->env, NULL, MINUTE},
                      1, 1, on_git_answer, run);
    strv_free(&argv);
}

static void on_code_answer(void *context, struct captured *answer)
{
    const struct job *job = ((const struct run *)context)->spec->job;
    struct command_target target = wrappers_find_target(&job->command);
    bool is_shell = target.kind == TARGET_SHELL_FILE || target.kind == TARGET_SHELL_TEXT ||
                    (target.kind == TARGET_PROGRAM && text_ends_with(target.name, ".sh"));
    if (answer->out.length && (!job->snapshot || is_shell))
        note(LEVEL_WARNING, "the code has changed since the attempt before: %.300s; %s",
             buffer_text(&answer->out),
             job->snapshot
                 ? "the snapshot holds only for files that the script names by its own directory"
                 : "--snapshot keeps a run on the code that it began with");
}

/* Listing the code would take longer than a short command does. */
static bool runs_script(const struct job *job)
{
    struct command_target target = wrappers_find_target(&job->command);
    bool is_own_program = target.kind == TARGET_PROGRAM && (text_ends_with(target.name, ".sh") ||
                                                            text_starts_with(target.name, "./"));
    return job->module || is_own_program || target.kind == TARGET_SHELL_FILE ||
           target.kind == TARGET_PYTHON_MODULE || wrappers_find_script(&job->command);
}

/* Others can read the helper's arguments, so those are masked. */
static void add_words(const struct job *job, struct strv *argv)
{
    struct strv masked = {0};
    if (job->module)
        strv_add(&masked, job->module);
    secrets_mask_arguments(&masked, &job->command);
    for (size_t i = 0; i < masked.count; i++) {
        secrets_mask_values(&masked.items[i], &job->secrets);
        strv_printf(argv, "word=%s", masked.items[i]);
    }
    strv_free(&masked);
}

static char *locate_directory(const struct run *run, const struct job *job)
{
    char *directory = caller_locate(job, "");
    str_replace(&directory, path_join(run->current_directory, directory));
    return directory;
}

void code_record_compare(struct run *run)
{
    const struct job *job = run->spec->job;
    if (!run->request.slurm_run || !run->directory.path || !run->current_directory ||
        run->code_question || !(job->role_count || runs_script(job)))
        return;
    struct strv argv = {0};
    char *directory = locate_directory(run, job);
    strv_add_owned(&argv, process_own_binary());
    strv_add_each(&argv, "agent", "--op", "code-record");
    strv_add_owned(&argv, path_join(run->directory.path, RUN_DIR_CODE));
    strv_printf(&argv, "directory=%s", directory);
    for (size_t i = 0; i < run->spec->part_count; i++) {
        const struct job *part = run->spec->parts[i].job;
        if (job->role_count) {
            str_replace(&directory, locate_directory(run, part));
            strv_printf(&argv, "chdir=%s", directory);
        }
        add_words(part, &argv);
    }
    capture_start(&run->code_question, &(struct capture){&argv, &run->spec->env, NULL, 5 * MINUTE},
                  1, 1, on_code_answer, run);
    strv_free(&argv);
    free(directory);
}
