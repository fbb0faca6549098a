#include "prepare/sync/compare.h"

#include "base/text.h"
#include "job/grouping.h"
#include "prepare/sync/claim.h"
#include "prepare/sync/code.h"
#include "prepare/sync/decision.h"
#include "prepare/sync/steps.h"
#include "prepare/sync/summary.h"

#include <stdlib.h>
#include <sys/stat.h>

static const struct entry *listed(const struct copy *copy, size_t index)
{
    return &copy->source->listing.manifest.items[index];
}

/* Returns false if the answer does not fit the source. */
static bool take_decisions(struct copy *copy)
{
    const struct manifest *findings = &copy->comparison.manifest;
    size_t count = copy->source->listing.manifest.count;
    if (strlen(copy->comparison.text) != count + 1)
        return false;
    const char *decisions = copy->comparison.text + 1;
    copy->kept = mem_array(findings->count, sizeof *copy->kept);
    for (size_t i = 0; i < count && copy->kept_count < findings->count; i++) {
        if (!decision_keeps(decisions[i]))
            continue;
        copy->kept[copy->kept_count] = (struct kept_file){i, &findings->items[copy->kept_count]};
        copy->kept_count++;
    }
    if (findings->count > copy->kept_count)
        copy->extras = (struct manifest){findings->items + copy->kept_count,
                                         findings->count - copy->kept_count};
    copy->decisions = str_copy(decisions);
    return true;
}

static void ask_destinations(struct copies *copies)
{
    const struct job *job = copies->remote->setting.job;
    struct step_call *calls = copies_new_calls(copies);
    for (size_t i = 0; i < copies->remote->count; i++) {
        const struct source *source = copies->items[i].source;
        if (!source || !source->listing.text)
            continue;
        copies_begin_step(copies, i, "compare", &calls[i]);
        strv_printf(&calls[i].words, "%s%s", job->overwrite ? "o" : "",
                    copies->folder->flags->deletes ? "d" : "");
        strv_add(&calls[i].words, source->listing.text);
        strv_add_all(&calls[i].words, &copies->folder->filters);
        calls[i].entries = source->listing.entries;
    }
    copies_run_steps(copies, calls);
    for (size_t i = 0; i < copies->remote->count; i++) {
        copies->items[i].comparison = step_take_answer(&calls[i]);
        if (copies->items[i].comparison.text && !take_decisions(&copies->items[i]))
            copies->transfers[i].problem =
                str_copy("its answer makes no sense; check that --agent-path is this release");
    }
    step_calls_free(calls, copies->remote->count);
}

/* For a file that turns out to be safe to overwrite. */
static void give_up_keeping(struct copy *copy, const struct kept_file *kept)
{
    const struct manifest *listing = &copy->source->listing.manifest;
    const struct entry *source = listed(copy, kept->index);
    copy->decisions[kept->index] =
        entries_are_one_kind(source, kept->present) ? DECISION_COPY : DECISION_REPLACE;
    for (size_t i = kept->index + 1;
         i < listing->count && name_lies_below(listing->items[i].name, source->name); i++)
        copy->decisions[i] = DECISION_COPY;
}

static void drop_given_up(struct copy *copy)
{
    size_t count = 0;
    for (size_t i = 0; i < copy->kept_count; i++)
        if (decision_keeps(copy->decisions[copy->kept[i].index]))
            copy->kept[count++] = copy->kept[i];
    copy->kept_count = count;
}

static void recognise_sent(struct copy *copy, struct sent_versions *sent)
{
    for (const struct kept_file *kept = copy->kept; kept < copy->kept + copy->kept_count; kept++) {
        const struct entry *source = listed(copy, kept->index);
        if (kept->present->origin == FOUND_OTHER_VERSION && !S_ISDIR(kept->present->mode) &&
            history_was_sent(sent, copy->source->place, kept->present))
            give_up_keeping(copy, kept);
        else if (S_ISREG(source->mode) && S_ISREG(kept->present->mode) &&
                 source->size == kept->present->size)
            copy->source->is_wanted[kept->index] = true;
    }
    drop_given_up(copy);
}

static bool has_same_digest(const struct entry *present, const struct entry *inspected)
{
    return S_ISREG(present->mode) && S_ISREG(inspected->mode) && present->size == inspected->size &&
           present->digest && present->digest == inspected->digest;
}

/* A quick digest settles a small file. A large file with equal ends is added to the call, to be
 * digested whole. */
static void recognise_small_identical(struct copy *copy, struct step_call *call)
{
    for (const struct kept_file *kept = copy->kept; kept < copy->kept + copy->kept_count; kept++) {
        if (!has_same_digest(kept->present, &copy->source->inspected[kept->index]))
            continue;
        if (kept->present->size <= QUICK_DIGEST_SIZE) {
            give_up_keeping(copy, kept);
        } else {
            copy->source->is_wanted[kept->index] = true;
            entry_pack(kept->present, &call->own_entries);
        }
    }
    drop_given_up(copy);
}

static void recognise_large_identical(struct copy *copy, const struct manifest *whole)
{
    size_t position = 0;
    for (const struct kept_file *kept = copy->kept; kept < copy->kept + copy->kept_count; kept++) {
        const struct entry *present = manifest_seek(whole, &position, kept->present->name);
        if (present && has_same_digest(present, &copy->source->inspected[kept->index]))
            give_up_keeping(copy, kept);
    }
    drop_given_up(copy);
}

/* Finds kept files with the source's contents but another time, as after "git clone" on
 * both sides. */
static void recognise_identical(struct copies *copies)
{
    size_t count = copies->remote->count;
    struct step_call *calls = copies_new_calls(copies);
    copies_inspect_sources(copies, "quick");
    for (size_t i = 0; i < count; i++) {
        recognise_small_identical(&copies->items[i], &calls[i]);
        if (!calls[i].own_entries.length)
            continue;
        copies_begin_step(copies, i, "inspect", &calls[i]);
        strv_add(&calls[i].words, "whole");
    }
    copies_inspect_sources(copies, "whole");
    copies_run_steps(copies, calls);
    for (size_t i = 0; i < count; i++)
        recognise_large_identical(&copies->items[i], &calls[i].answer.manifest);
    step_calls_free(calls, count);
}

void copies_compare(struct copies *copies, struct sent_versions *sent)
{
    copies_list_sources(copies);
    ask_destinations(copies);
    for (size_t i = 0; i < copies->remote->count; i++)
        recognise_sent(&copies->items[i], sent);
    recognise_identical(copies);
}

/* Returns whether any host has a text. */
static bool list_hosts(const struct copies *copies, char **owned_texts, struct buffer *lines)
{
    host_groups_add_lines(lines, copies->remote->setting.hosts, (const char *const *)owned_texts);
    for (size_t i = 0; i < copies->remote->count; i++)
        free(owned_texts[i]);
    free(owned_texts);
    return lines->length > 0;
}

int copies_check_no_run(struct copies *copies, struct error *err)
{
    const struct job *job = copies->remote->setting.job;
    size_t count = copies->remote->count;
    struct step_call *calls = copies_new_calls(copies);
    for (size_t i = 0; i < count; i++) {
        const struct copy *copy = &copies->items[i];
        /* A run on one host works in the directory of all hosts that share it. */
        bool shares_a_copy = !copies->folder->flags->pull && copy->sharer &&
                             !text_equal(copy->sharer, CLAIMANT_HERE);
        const char *directory = shares_a_copy ? copies->transfers[i].remote : copy->destination;
        calls[i].problem = &copies->transfers[i].problem;
        if (directory)
            strv_add_each(&calls[i].words, "runs", directory,
                          job->overwrite && !copies->folder->flags->pull ? "around" : "below");
    }
    copies_run_steps(copies, calls);
    char **texts = mem_array(count, sizeof *texts);
    for (size_t i = 0; i < count; i++)
        if (calls[i].answer.text && *calls[i].answer.text)
            texts[i] = str_format("run %s", calls[i].answer.text);
    step_calls_free(calls, count);
    struct buffer lines = {0};
    int result =
        list_hosts(copies, texts, &lines)
            ? fail(err,
                   "will not --delete in %s, because a run of yours works there; wait for "
                   "the run, end it with 'rankrun stop', or drop --delete:%s",
                   copies->folder->flags->pull ? copies->folder->into : copies->folder->path,
                   buffer_text(&lines))
            : 0;
    buffer_free(&lines);
    return result;
}

static int order_by_index(const void *a, const void *b)
{
    size_t first = ((const struct kept_file *)a)->index;
    size_t second = ((const struct kept_file *)b)->index;
    return (first > second) - (first < second);
}

/* If every host has the same edit and the source is unchanged, the hosts still run one program. */
static bool all_hosts_keep_alike(const struct copies *copies, const struct kept_file *kept)
{
    for (const struct copy *copy = copies->items; copy < copies->items + copies->remote->count;
         copy++) {
        if (copy->sharer && !text_equal(copy->sharer, CLAIMANT_HERE))
            continue;
        const struct kept_file *other =
            copy->kept_count
                ? bsearch(kept, copy->kept, copy->kept_count, sizeof *kept, order_by_index)
                : NULL;
        if (!other || copy->decisions[kept->index] != DECISION_KEEP ||
            other->present->size != kept->present->size ||
            other->present->digest != kept->present->digest)
            return false;
    }
    return true;
}

static bool is_other_code(const struct copies *copies, const struct copy *copy,
                          const struct kept_file *kept)
{
    const struct job *job = copies->remote->setting.job;
    const char *directory = copies->folder->path;
    const struct manifest *listing = &copy->source->listing.manifest;
    const struct entry *source = listed(copy, kept->index);
    if (!S_ISDIR(source->mode))
        return code_includes(job, directory, source) && !all_hosts_keep_alike(copies, kept);
    for (const struct entry *below = source + 1;
         below < listing->items + listing->count && name_lies_below(below->name, source->name);
         below++)
        if (!code_lies_among_results(below->name) && code_includes(job, directory, below))
            return true;
    return false;
}

int copies_check_code(const struct copies *copies, struct error *err)
{
    char **texts = mem_array(copies->remote->count, sizeof *texts);
    for (size_t host = 0; host < copies->remote->count; host++) {
        const struct copy *copy = &copies->items[host];
        struct strv names = {0};
        for (size_t i = 0; i < copy->kept_count; i++)
            if (is_other_code(copies, copy, &copy->kept[i]))
                strv_add(&names, copy->kept[i].present->name);
        texts[host] = names.count ? summary_list_names(&names, false) : NULL;
        strv_free(&names);
    }
    struct buffer lines = {0};
    int result = list_hosts(copies, texts, &lines)
                     ? fail(err,
                            "the hosts would run different code, because these files of %s were "
                            "changed there; fetch the changes with 'rankrun sync --pull', delete "
                            "the files there, "
                            "leave them out with --exclude-path, or give --overwrite, which "
                            "replaces changed checkpoints too:%s",
                            copies->folder->path, buffer_text(&lines))
                     : 0;
    buffer_free(&lines);
    return result;
}
