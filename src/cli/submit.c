/* rankrun submit */
#include "base/file.h"
#include "base/json.h"
#include "base/pinned_files.h"
#include "base/text.h"
#include "bench/sweep/sweep.h"
#include "cli/commands.h"
#include "cli/program_checks.h"
#include "control/batch_job.h"
#include "control/submission.h"
#include "job/secrets.h"
#include "prepare/snapshot.h"
#include "prepare/sync/queued.h"

#include <stdlib.h>

static int print_submission(const struct submission *submission, bool as_json)
{
    struct buffer out = {0};
    if (as_json) {
        json_t *object = json_pack("{s:i, s:s, s:s, s:o}", "format", JSON_FORMAT, "job_id",
                                   submission->job_id, "run_id", submission->run_id, "run_dir",
                                   json_text(submission->run_directory));
        char *text = json_dumps(object, 0);
        buffer_printf(&out, "%s\n", text);
        free(text);
        json_decref(object);
    } else {
        buffer_printf(&out, "Submitted Slurm job %s\nRun directory: %s\n", submission->job_id,
                      submission->run_directory);
    }
    return command_print(&out);
}

static struct strv words_after_verb(const struct job *job)
{
    size_t verbs = job->verb == VERB_BENCH ? 3 : 2;
    return (struct strv){job->typed_words.items + verbs, job->typed_words.count - verbs};
}

int command_queue_job(struct submission *submission, const struct job *job, struct error *err)
{
    pinned_files_begin();
    int status = queued_sync_prepare(job, err);
    if (status)
        return status;
    if (submission_plan(submission, job, err) < 0 ||
        submission_make_directory(submission, job, err) < 0)
        return -1;
    struct strv words = words_after_verb(job);
    bool has_snapshot = job->snapshot && snapshot_make(job, submission->run_directory, err) == 0;
    status = job->snapshot && !has_snapshot ? -1 : submission_queue(submission, job, &words, err);
    if (status && has_snapshot)
        snapshot_remove(submission->run_directory);
    if (status && !submission->may_be_queued)
        submission_discard(submission);
    return status;
}

static int print_request(struct submission *submission, const struct job *job, struct error *err)
{
    submission->is_dry_run = true;
    if (submission_plan(submission, job, err) < 0)
        return -1;
    struct strv masked = {0};
    struct buffer out = {0};
    secrets_mask_arguments(&masked, &submission->request);
    char *line = text_command_line(&masked);
    if (job->json)
        json_append(&out,
                    json_pack("{s:i, s:o}", "format", JSON_FORMAT, "request", json_texts(&masked)));
    buffer_printf(&out, "%s\n", job->json ? "" : line);
    free(line);
    strv_free(&masked);
    return command_print(&out);
}

static int submit_sweep(struct submission *submission, const struct job *job,
                        const struct command_flags *flags, struct error *err)
{
    struct strv words = words_after_verb(job);
    pinned_files_begin();
    int status = queued_sync_prepare(job, err);
    return status ? status : sweep_submit(submission, job, flags, &words, err);
}

static int submit(struct job *job, const struct command_flags *flags, void *context,
                  struct error *err)
{
    const struct invocation *invocation = context;
    /* Others can read this process's arguments while it syncs and waits for Slurm. */
    for (char **word = invocation->words; *word; word++)
        memset(*word, '*', strlen(*word));
    struct submission submission = {0};
    int status = 0;
    if (job->verb == VERB_BENCH) {
        status = submit_sweep(&submission, job, flags, err);
    } else if (program_check_submission(job, err) < 0) {
        status = -1;
    } else {
        command_compare_with_rerun(job);
        status = (flags->sync.dry_run ? print_request : command_queue_job)(&submission, job, err);
    }
    if (status == 0 && submission.job_id)
        status = print_submission(&submission, job->json);
    submission_free(&submission);
    return status;
}

static int start_batch_job(void)
{
    struct strv words = {0};
    struct error err;
    int status = batch_job_start(&words, &err) < 0 ? command_refuse(&err) : 0;
    if (status == 0) {
        struct invocation invocation = {.verb = words.items[0], .words = words.items + 1};
        status = (text_equal(invocation.verb, "bench") ? command_bench : command_run)(&invocation);
    }
    strv_free(&words);
    return status;
}

int command_submit(const struct invocation *given)
{
    if (text_equal(*given->words, BATCH_JOB_FLAG))
        return start_batch_job();
    struct invocation invocation = *given;
    if (text_equal(*invocation.words, "bench"))
        invocation.verb = *invocation.words++;
    return command_with_job(&invocation, submit, &invocation);
}
