#include "prepare/sync/destination.h"

#include "base/file.h"
#include "base/text.h"
#include "prepare/sync/decision.h"
#include "prepare/sync/history.h"
#include "prepare/sync/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_OPEN_DIRECTORIES = 32 };

struct destination {
    int fd; /* -1 while there is no such directory */
    bool has_last_sync;
    struct buffer packed;
    struct manifest record;
    size_t position; /* in the record */
};

static struct destination open_destination(const char *directory)
{
    struct destination destination = {.fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    destination.has_last_sync = history_read_received(directory, &destination.packed);
    destination.record = manifest_unpack(destination.packed.data, destination.packed.length);
    return destination;
}

static void close_destination(struct destination *destination)
{
    fd_close(&destination->fd);
    free(destination->record.items);
    buffer_free(&destination->packed);
}

/* Must be called in the manifest's order. */
static struct comparison prepare_comparison(struct destination *destination,
                                            const struct destination_request *request,
                                            struct entry *present)
{
    struct comparison comparison = {
        .present = present,
        .recorded = manifest_seek(&destination->record, &destination->position, present->name),
        .has_last_sync = destination->has_last_sync,
        .overwrites = request->overwrites,
        .clock_lag = request->clock_lag,
    };
    if (decision_needs_digest(&comparison))
        entry_digest(destination->fd, present, true);
    return comparison;
}

/* No filter applies, since all that the directory holds would go with it. */
static bool may_remove_contents(struct destination *destination,
                                const struct destination_request *request, const char *name)
{
    char *path = path_join(request->directory, name);
    struct buffer packed = {0};
    bool may = manifest_list(path, (char *[]){NULL}, &packed, &(struct error){0}) == 0;
    struct manifest contents = manifest_unpack(packed.data, packed.length);
    for (size_t i = 0; may && i < contents.count; i++) {
        str_replace(&path, path_join(name, contents.items[i].name));
        contents.items[i].name = path;
        struct comparison comparison = prepare_comparison(destination, request, &contents.items[i]);
        may = decision_may_remove(&comparison);
    }
    free(contents.items);
    buffer_free(&packed);
    free(path);
    return may;
}

static char compare_entry(struct destination *destination,
                          const struct destination_request *request, const struct entry *source,
                          struct buffer *findings, bool *is_recorded)
{
    struct entry present = entry_read(destination->fd, source->name);
    struct comparison comparison = prepare_comparison(destination, request, &present);
    comparison.source = source;
    char decision = (char)decision_make(&comparison);
    if (decision == DECISION_REPLACE && S_ISDIR(present.mode) && !request->overwrites &&
        !may_remove_contents(destination, request, source->name))
        decision = DECISION_CONFLICT;
    bool has_recorded_version =
        comparison.recorded && entry_version(comparison.recorded) == entry_version(&present);
    if (decision == DECISION_SAME && (!has_recorded_version || decision_needs_digest(&comparison)))
        *is_recorded = false;
    if (decision_keeps(decision)) {
        entry_digest(destination->fd, &present, true);
        present.origin = has_recorded_version ? FOUND_RECORDED_VERSION : FOUND_OTHER_VERSION;
        entry_pack(&present, findings);
    }
    return decision;
}

/* A directory is not deleted if a file in it is kept. */
static void keep_parents(struct manifest *extras)
{
    const char *next_kept = "";
    for (size_t i = extras->count; i > 0; i--) {
        struct entry *extra = &extras->items[i - 1];
        if (extra->origin == FOUND_EXTRA_TO_DELETE && name_lies_below(next_kept, extra->name))
            extra->mode = 0;
        if (extra->origin == FOUND_EXTRA_TO_KEEP && extra->mode)
            next_kept = extra->name;
    }
}

static void find_extras(struct destination *destination, const struct destination_request *request,
                        struct buffer *findings)
{
    struct buffer packed = {0};
    manifest_list(request->directory, request->filters, &packed, &(struct error){0});
    struct manifest all = manifest_unpack(packed.data, packed.length);
    struct manifest extras = {all.items, 0};
    const char *settled = NULL; /* a directory that is kept or replaced as a whole */
    size_t position = destination->position = 0;
    for (size_t i = 0; i < all.count; i++) {
        struct entry present = all.items[i];
        const struct entry *source = manifest_seek(request->source, &position, present.name);
        if (source && !S_ISDIR(source->mode))
            settled = present.name;
        if (source || name_lies_below(present.name, settled))
            continue;
        struct comparison comparison = prepare_comparison(destination, request, &present);
        bool may_remove = decision_may_remove(&comparison);
        present.origin = may_remove ? FOUND_EXTRA_TO_DELETE : FOUND_EXTRA_TO_KEEP;
        settled = may_remove ? NULL : present.name;
        extras.items[extras.count++] = present;
    }
    keep_parents(&extras);
    for (size_t i = 0; i < extras.count; i++)
        if (extras.items[i].mode)
            entry_pack(&extras.items[i], findings);
    free(all.items);
    buffer_free(&packed);
}

static bool holds_home(const char *directory)
{
    char *real = realpath(directory, NULL);
    const char *named_home = getenv("HOME");
    char *home = real && named_home ? realpath(named_home, NULL) : NULL;
    bool does = home && (text_equal(real, "/") || path_inside(home, real));
    free(home);
    free(real);
    return does;
}

int destination_compare(const struct destination_request *request, struct buffer *decisions,
                        struct buffer *findings, struct error *err)
{
    if (request->deletes && holds_home(request->directory))
        return fail(
            err,
            "%s leads to its home or above, which --delete would empty; name directories inside it",
            request->directory);
    struct destination destination = open_destination(request->directory);
    bool is_recorded = destination.has_last_sync;
    /* Names below a link would be looked up where the link leads. */
    const char *absent = NULL;
    char absent_decision = DECISION_COPY;
    buffer_add_text(decisions, " ");
    for (size_t i = 0; i < request->source->count; i++) {
        const struct entry *source = &request->source->items[i];
        char decision = absent_decision;
        if (!name_lies_below(source->name, absent)) {
            decision = compare_entry(&destination, request, source, findings, &is_recorded);
            absent = decision == DECISION_SAME || decision == DECISION_COPY ? NULL : source->name;
            absent_decision = decision_keeps(decision) ? DECISION_BELOW : DECISION_COPY;
        }
        buffer_add(decisions, &decision, 1);
    }
    *decisions->data = is_recorded ? DIRECTORY_RECORDED : DIRECTORY_UNRECORDED;
    if (destination.fd < 0)
        *decisions->data = DIRECTORY_MISSING;
    else if (request->deletes)
        find_extras(&destination, request, findings);
    close_destination(&destination);
    return 0;
}

static int remove_visited(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info;
    (void)kind;
    (void)place;
    return remove(path);
}

int destination_remove(const char *directory, const struct manifest *entries, bool as_trees,
                       size_t *count, struct error *err)
{
    int result = 0;
    for (size_t i = entries->count; i > 0; i--) {
        char *path = str_format("%s/%s", directory, entries->items[i - 1].name);
        struct entry present = entry_read(AT_FDCWD, path);
        bool is_due = as_trees || entry_version(&present) == entry_version(&entries->items[i - 1]);
        if (is_due && (as_trees ? nftw(path, remove_visited, MOST_OPEN_DIRECTORIES,
                                       FTW_DEPTH | FTW_PHYS | FTW_MOUNT)
                                : remove(path)) == 0)
            ++*count;
        else if (is_due && errno != ENOENT && (as_trees || errno != ENOTEMPTY))
            result = fail(err,
                          "cannot remove %s: %s; remove it yourself, or leave it out with "
                          "--exclude-path",
                          path, strerror(errno));
        free(path);
    }
    return result;
}

/* What an earlier sync brought stays on record for --delete, and for a return to that version. */
static void carry_over(struct destination *destination, const char *before, struct buffer *packed)
{
    for (; destination->position < destination->record.count; destination->position++) {
        const struct entry *recorded = &destination->record.items[destination->position];
        if (before && manifest_order(recorded->name, before) >= 0)
            return;
        if (entry_read(destination->fd, recorded->name).mode)
            entry_pack(recorded, packed);
    }
}

static void record_entry(struct destination *destination, const struct entry *source, char decision,
                         struct buffer *packed)
{
    const struct entry *recorded =
        manifest_seek(&destination->record, &destination->position, source->name);
    struct entry present = entry_read(destination->fd, source->name);
    bool has_recorded_version = recorded && entry_version(&present) == entry_version(recorded);
    bool is_untouched = has_recorded_version && present.ctime == recorded->ctime;
    bool is_synced = decision == DECISION_COPIED ||
                     (decision == DECISION_SAME && has_recorded_version) ||
                     ((decision == DECISION_SAME || decision_copies(decision)) &&
                      entry_is_copy_of(&present, source));
    if (is_synced && !is_untouched) {
        entry_digest(destination->fd, &present, true);
        present.origin = entry_version(source);
        entry_pack(&present, packed);
    } else if (recorded) {
        entry_pack(recorded, packed);
    }
}

void destination_record(const char *directory, const struct manifest *source, const char *decisions)
{
    struct destination destination = open_destination(directory);
    struct buffer packed = {0};
    for (size_t i = 0; i < source->count; i++) {
        carry_over(&destination, source->items[i].name, &packed);
        record_entry(&destination, &source->items[i], decisions[i], &packed);
    }
    carry_over(&destination, NULL, &packed);
    history_write_received(directory, &packed);
    buffer_free(&packed);
    close_destination(&destination);
}
