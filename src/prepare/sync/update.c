#include "prepare/sync/update.h"

#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "job/grouping.h"
#include "output/notes.h"
#include "prepare/sync/decision.h"
#include "prepare/sync/history.h"
#include "prepare/sync/ignore.h"
#include "prepare/sync/steps.h"
#include "prepare/sync/venv.h"

#include <stdlib.h>
#include <sys/stat.h>

static void note_change(struct rsync_figures *figures, const char *verb, const struct entry *entry)
{
    figures->has_changed = true;
    strv_printf(&figures->changes, "%s %s%s", verb, entry->name, S_ISDIR(entry->mode) ? "/" : "");
}

static void count_dry_run(const struct copy *copy, struct transfer *transfer)
{
    const struct manifest *listing = &copy->source->listing.manifest;
    for (size_t i = 0; i < listing->count; i++) {
        if (!decision_copies(copy->decisions[i]))
            continue;
        note_change(&transfer->figures, "copy", &listing->items[i]);
        transfer->figures.files += S_ISREG(listing->items[i].mode);
        transfer->figures.bytes += S_ISREG(listing->items[i].mode) ? listing->items[i].size : 0;
    }
    for (size_t i = 0; i < copy->extras.count; i++) {
        if (copy->extras.items[i].origin != FOUND_EXTRA_TO_DELETE)
            continue;
        note_change(&transfer->figures, "delete", &copy->extras.items[i]);
        transfer->figures.deleted++;
    }
    transfer->has_succeeded = true;
}

static void remove_replaced(struct copies *copies)
{
    struct step_call *calls = copies_new_calls(copies);
    for (size_t host = 0; host < copies->remote->count; host++) {
        const struct copy *copy = &copies->items[host];
        for (size_t i = 0; copies_can_go_on(copies, host) && copy->decisions[i]; i++)
            if (copy->decisions[i] == DECISION_REPLACE)
                entry_pack(&copy->source->listing.manifest.items[i], &calls[host].own_entries);
        if (!calls[host].own_entries.length)
            continue;
        copies_begin_step(copies, host, "remove", &calls[host]);
        strv_add(&calls[host].words, "trees");
    }
    copies_run_steps(copies, calls);
    step_calls_free(calls, copies->remote->count);
}

/* Also sets `is_wanted` for each entry that is sent, so that record() sees whether the source has
 * changed during the copy. */
static void note_what_is_sent(struct copies *copies)
{
    struct buffer additions = {0};
    for (size_t host = 0; host < copies->remote->count; host++) {
        const struct copy *copy = &copies->items[host];
        if (!copies_can_go_on(copies, host))
            continue;
        struct transfer *transfer = &copies->transfers[host];
        transfer->listing = &copy->source->listing.manifest;
        transfer->decisions = copy->decisions;
        transfer->is_due = *copy->comparison.text == DIRECTORY_MISSING;
        /* A new directory has nothing to lose, and rsync takes twice as long over a list. */
        if (transfer->is_due && ignore_suits_rsync(&copies->folder->filters))
            transfer->filters = &copies->folder->filters;
        for (size_t i = 0; copy->decisions[i]; i++) {
            if (!decision_copies(copy->decisions[i]))
                continue;
            if (!copy->source->is_wanted[i])
                history_add_sent(copy->source->place, &transfer->listing->items[i], &additions);
            copy->source->is_wanted[i] = transfer->is_due = true;
        }
        transfer->has_succeeded = !transfer->is_due;
    }
    history_write_sent(&additions);
    buffer_free(&additions);
}

static bool has_arrived(const struct copies *copies, size_t host)
{
    return copies_can_go_on(copies, host) && copies->transfers[host].has_succeeded;
}

static void delete_extras(struct copies *copies)
{
    struct step_call *calls = copies_new_calls(copies);
    for (size_t host = 0; host < copies->remote->count; host++) {
        const struct manifest *extras = &copies->items[host].extras;
        for (size_t i = 0; has_arrived(copies, host) && i < extras->count; i++)
            if (extras->items[i].origin == FOUND_EXTRA_TO_DELETE)
                entry_pack(&extras->items[i], &calls[host].own_entries);
        if (!calls[host].own_entries.length)
            continue;
        copies_begin_step(copies, host, "remove", &calls[host]);
        strv_add(&calls[host].words, "files");
    }
    copies_run_steps(copies, calls);
    for (size_t host = 0; host < copies->remote->count; host++) {
        struct transfer *transfer = &copies->transfers[host];
        if (calls[host].answer.text)
            transfer->figures.deleted = strtoull(calls[host].answer.text, NULL, 10);
        else if (calls[host].words.count)
            transfer->has_succeeded = false;
        transfer->figures.has_changed |= transfer->figures.deleted > 0;
    }
    step_calls_free(calls, copies->remote->count);
}

static void warn(const struct remote_exec *remote, const struct strv *answers)
{
    const char **texts = mem_array(remote->count, sizeof *texts);
    for (size_t i = 0; i < remote->count; i++)
        texts[i] = env_get(&answers[i], "warning");
    struct buffer lines = {0};
    buffer_add_text(&lines, "a Python environment will not work:");
    size_t title_length = lines.length;
    host_groups_add_lines(&lines, remote->setting.hosts, texts);
    if (lines.length > title_length && !remote->setting.job->quiet)
        note_print(LEVEL_WARNING, buffer_text(&lines));
    buffer_free(&lines);
    free(texts);
}

/* A file that the sync itself has rewritten was not changed at the destination. */
static void accept_rewritten(struct copy *copy, const struct strv *answer)
{
    struct strv paths = {0};
    env_list(answer, "rewritten", &paths);
    for (size_t i = 0; i < paths.count; i++) {
        const char *inside = path_inside(paths.items[i], copy->destination);
        size_t after = 0;
        if (inside && *inside &&
            manifest_seek(&copy->source->listing.manifest, &after, inside + 1) &&
            !decision_keeps(copy->decisions[after - 1]))
            copy->decisions[after - 1] = DECISION_COPIED;
    }
    strv_free(&paths);
}

static void adapt_venvs(struct copies *copies, const struct run_spec *spec)
{
    struct remote_exec *remote = copies->remote;
    struct strv venvs = {0};
    venv_list(copies->folder->path, &venvs);
    for (size_t host = 0; venvs.count && host < remote->count; host++) {
        if (!has_arrived(copies, host))
            continue;
        struct strv words = {0};
        remote_op_add_home(spec, &words);
        char *real_home = realpath(words.items[0], NULL);
        strv_add_owned(&words, real_home ? real_home : str_copy(""));
        for (size_t i = 0; i < venvs.count; i++)
            strv_printf(&words, "%s%s", copies->transfers[host].remote, venvs.items[i]);
        remote_op_start(remote, host, "venv", &words, NULL);
        strv_free(&words);
    }
    struct strv *answers = remote_op_await_answers(remote, remote->setting.job->start_timeout);
    warn(remote, answers);
    for (size_t host = 0; host < remote->count; host++)
        accept_rewritten(&copies->items[host], &answers[host]);
    remote_op_answers_free(answers, remote->count);
    strv_free(&venvs);
}

/* If a source file has changed since the listing, rsync has copied an unknown version. That version
 * is recorded as the sync's own. */
static void accept_changed_sources(struct copy *copy)
{
    const struct source *source = copy->source;
    for (size_t i = 0; copy->decisions[i]; i++)
        if (decision_copies(copy->decisions[i]) && source->inspected[i].mode &&
            entry_version(&source->inspected[i]) !=
                entry_version(&source->listing.manifest.items[i]))
            copy->decisions[i] = DECISION_COPIED;
}

static void record(struct copies *copies)
{
    struct step_call *calls = copies_new_calls(copies);
    copies_inspect_sources(copies, "none");
    for (size_t host = 0; host < copies->remote->count; host++) {
        struct copy *copy = &copies->items[host];
        const struct transfer *transfer = &copies->transfers[host];
        if (!has_arrived(copies, host) || (*copy->comparison.text == DIRECTORY_RECORDED &&
                                           !transfer->is_due && !transfer->figures.deleted))
            continue;
        accept_changed_sources(copy);
        copies_begin_step(copies, host, "record", &calls[host]);
        calls[host].text = copy->decisions;
        calls[host].entries = copy->source->listing.entries;
    }
    copies_run_steps(copies, calls);
    step_calls_free(calls, copies->remote->count);
}

void copies_update(struct copies *copies, const struct run_spec *spec)
{
    for (size_t i = 0; copies->folder->flags->dry_run && i < copies->remote->count; i++)
        if (copies_can_go_on(copies, i))
            count_dry_run(&copies->items[i], &copies->transfers[i]);
    if (copies->folder->flags->dry_run)
        return;
    remove_replaced(copies);
    note_what_is_sent(copies);
    transfers_run(copies->remote, copies->transfers, copies->folder->flags->pull,
                  copies->folder->path);
    delete_extras(copies);
    if (!copies->folder->flags->pull)
        adapt_venvs(copies, spec);
    record(copies);
}
