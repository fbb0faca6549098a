#include "prepare/sync/sync.h"

#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "control/batch_job.h"
#include "job/host_select.h"
#include "output/notes.h"
#include "prepare/sync/compare.h"
#include "prepare/sync/queued.h"
#include "prepare/sync/summary.h"
#include "prepare/sync/update.h"
#include "prepare/tally.h"

#include <stdlib.h>
#include <unistd.h>

struct syncing {
    const struct run_spec *spec;
    struct remote_exec remote;
    struct sync_summary summary;
};

/* A host that shares another host's directory fails if that host's copy has failed. */
static void inherit_failures(struct copies *copies)
{
    const struct remote_exec *remote = copies->remote;
    for (size_t owner = 0; owner < remote->count; owner++) {
        const char *label = remote->setting.hosts->items[owner].label;
        bool has_failed = !copies->items[owner].sharer && !copies->transfers[owner].has_succeeded;
        for (size_t i = 0; has_failed && i < remote->count; i++) {
            if (!text_equal(copies->items[i].sharer, label))
                continue;
            copies->items[i].sharer = NULL;
            if (!remote->stop_signal)
                str_replace(&copies->transfers[i].problem,
                            str_format("it is shared with %s, which did not finish", label));
        }
    }
}

static bool has_problem(const struct copies *copies)
{
    for (size_t i = 0; i < copies->remote->count; i++)
        if (copies->transfers[i].problem || !remote_exec_can_use(copies->remote, i))
            return true;
    return false;
}

/* A host that has failed will stop the job anyway, and is the first thing to mend. */
static int check_copies(struct copies *copies, struct error *err)
{
    const struct job *job = copies->remote->setting.job;
    const struct sync_flags *flags = copies->folder->flags;
    if (job->verb == VERB_SYNC)
        return flags->deletes && !flags->dry_run ? copies_check_no_run(copies, err) : 0;
    return has_problem(copies) ? 0 : copies_check_code(copies, err);
}

/* A refusal comes before any directory is changed on any host. */
static int sync_folders(struct syncing *syncing, const struct folder *folders, size_t count,
                        struct error *err)
{
    struct copies *all = mem_array(count, sizeof *all);
    struct sent_versions sent = {0};
    size_t opened = 0;
    int result = 0;
    for (; opened < count && result == 0; opened++) {
        copies_open(&all[opened], &syncing->remote, syncing->spec, &folders[opened]);
        copies_compare(&all[opened], &sent);
        result = check_copies(&all[opened], err);
    }
    for (size_t i = 0; i < opened; i++) {
        if (result == 0) {
            copies_update(&all[i], syncing->spec);
            inherit_failures(&all[i]);
            summary_add(&syncing->summary, &all[i]);
        }
        copies_close(&all[i]);
    }
    sent_versions_free(&sent);
    free(all);
    return result;
}

static void warn_of_kept(const struct job *job, struct buffer *kept)
{
    if (!kept->length || job->quiet || job->verb == VERB_SYNC)
        return;
    char *text = str_format("kept the files that were changed on these hosts, and any other host "
                            "has this machine's version; --overwrite replaces them: %.*s",
                            (int)kept->length - 1, kept->data);
    note_print(LEVEL_WARNING, text);
    free(text);
}

static int conclude(struct syncing *syncing, bool as_json, struct buffer *result, struct error *err)
{
    struct remote_exec *remote = &syncing->remote;
    struct sync_summary *summary = &syncing->summary;
    for (size_t i = 0; i < remote->count; i++)
        remote_exec_note_problem(remote, i, summary->problems[i]);
    if (as_json)
        tally_add_json(result, json_incref(summary->entries));
    else
        buffer_add(result, summary->text.data, summary->text.length);
    const char **problems = remote_exec_problems(remote);
    int status = tally_conclude(remote->setting.hosts, problems, remote->stop_signal, "sync", err);
    free(problems);
    warn_of_kept(remote->setting.job, &summary->kept);
    return status;
}

static int check_rsync(const struct run_spec *spec, struct error *err)
{
    char *rsync = path_search(getenv("PATH"), (const char *const[]){"rsync", NULL});
    bool is_missing = !rsync && !spec->choice.engine->is_local;
    free(rsync);
    return is_missing
               ? fail(err, "rsync is not on PATH on this machine, and sync needs it; install it")
               : 0;
}

/* rsync's own --exclude is about files, and ours about hosts. */
static int check_exclusions(const struct run_spec *spec, bool deletes, struct error *err)
{
    for (size_t i = 0; deletes && i < spec->warnings.count; i++)
        if (text_starts_with(spec->warnings.items[i], HOST_SELECT_UNKNOWN_EXCLUSION))
            return fail(err, "%s; to spare files from --delete, write --exclude-path",
                        spec->warnings.items[i]);
    return 0;
}

int sync_hosts(const struct run_spec *spec, const struct sync_flags *flags, struct buffer *result,
               struct error *err)
{
    struct syncing syncing = {.spec = spec};
    struct folder *folders = NULL;
    size_t count = 0;
    int status = folders_read(spec->job, flags, &folders, &count, err);
    size_t due = count;
    if (status == 0 && batch_job_has_started())
        status = queued_sync_select(spec, folders, &due, err);
    if (status == 0 && due &&
        (check_rsync(spec, err) < 0 || check_exclusions(spec, flags->deletes, err) < 0))
        status = -1;
    if (status == 0 && due)
        status = remote_exec_open(&syncing.remote, remote_exec_setting_of(spec, false), err);
    if (status == 0 && due) {
        syncing.summary = (struct sync_summary){
            .entries = json_array(), .problems = mem_array(spec->hosts.count, sizeof(char *))};
        status = sync_folders(&syncing, folders, due, err);
    }
    if (status == 0 && due)
        status = conclude(&syncing, spec->job->json && spec->job->verb == VERB_SYNC, result, err);
    json_decref(syncing.summary.entries);
    buffer_free(&syncing.summary.text);
    buffer_free(&syncing.summary.kept);
    free(syncing.summary.problems);
    remote_exec_close(&syncing.remote);
    folders_free(folders, count);
    return status;
}

int sync_beforehand(const struct run_spec *spec)
{
    const struct job *job = spec->job;
    if (job->sync.count == 0)
        return 0;
    struct buffer result = {0};
    struct error err;
    int status = sync_hosts(spec, &(struct sync_flags){0}, &result, &err);
    if (status == 0 && result.length && (job->verbose || (isatty(STDERR_FILENO) && !job->quiet))) {
        char *text = str_format("synced %.*s", (int)result.length - 1, result.data);
        note_print(LEVEL_NEWS, text);
        free(text);
    }
    buffer_free(&result);
    if (status) {
        error_extend(&err, "nothing was started: %s", err.text);
        note_print(LEVEL_ERROR, err.text);
    }
    return status < 0 ? STATUS_OWN_FAILURE : status;
}
