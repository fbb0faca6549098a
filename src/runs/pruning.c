#include "runs/pruning.h"

#include "base/changes.h"
#include "base/file.h"
#include "base/text.h"
#include "runs/registry.h"
#include "store/run_dir.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MOST_NAMED = 3 };

/* A job may save its work in its run directory, so entries are known as rankrun's by
 * their names. */
static bool is_own_file(const char *parent, const char *path)
{
    static const char *const names[] = {RUN_FILE_ASIDE, RUN_EVENTS_FILE_ASIDE, RUN_DIR_OWN_LOG,
                                        ".reserve", NULL};
    const char *name = path_last_name(path);
    if (text_equal(name, RUN_FILE) || text_equal(name, RUN_FILE ".new"))
        return !run_dir_is_foreign_record(path);
    if (text_equal(name, RUN_EVENTS_FILE))
        return !run_dir_is_foreign_events(path);
    return text_is_among(name, names) || run_dir_is_rank_log(name) ||
           text_starts_with(name, RUN_DIR_OWN_PREFIX) ||
           text_ends_with(parent, "/" CONTROL_FILES_NAME);
}

/* For roles, for the tasks of an array, and for the starts after a requeue in runs of 0.1.0. */
static bool is_own_directory(const char *parent, const char *name)
{
    const char *number = name + strcspn(name, "-");
    bool is_numbered = *number && number[1] && !number[1 + strspn(number + 1, "0123456789")];
    return text_equal(name, RUN_DIR_ROLES) || text_equal(name, CONTROL_FILES_NAME) ||
           text_equal(path_last_name(parent), RUN_DIR_ROLES) ||
           (is_numbered && (text_starts_with(name, "task-") || text_starts_with(name, "requeue-")));
}

static bool is_from_snapshot(const char *path, const struct stat *info)
{
    const char *top = strstr(path, "/" RUN_DIR_SNAPSHOT);
    return top && (S_ISDIR(info->st_mode) || strstr(top, "/__pycache__/") ||
                   info->st_mtime == RUN_DIR_SNAPSHOT_TIME);
}

struct contents {
    struct strv files;       /* rankrun's own */
    struct strv directories; /* likewise, each before those inside it */
    struct strv others;
};

static void sort_entries(struct contents *contents, const char *directory)
{
    DIR *listing = opendir(directory);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        char *path = path_join(directory, entry->d_name);
        struct stat info = {0};
        lstat(path, &info);
        bool is_copy = is_from_snapshot(path, &info);
        if (S_ISDIR(info.st_mode) && (is_copy || is_own_directory(directory, entry->d_name)))
            strv_add_owned(&contents->directories, path);
        else if (is_copy || (S_ISREG(info.st_mode) && is_own_file(directory, path)))
            strv_add_owned(&contents->files, path);
        else
            strv_add_owned(&contents->others, path);
    }
    if (listing)
        closedir(listing);
}

/* Of a run with a --run-dir of the user's choosing, only our link to it is ours. */
static struct contents list_contents(const char *path)
{
    struct contents contents = {0};
    struct stat info;
    bool is_link = lstat(path, &info) == 0 && S_ISLNK(info.st_mode);
    strv_add(is_link ? &contents.files : &contents.directories, path);
    for (size_t i = 0; i < contents.directories.count; i++)
        sort_entries(&contents, contents.directories.items[i]);
    return contents;
}

static int delete_own(const struct contents *contents, struct error *err)
{
    const char *stuck = NULL;
    for (size_t i = 0; i < contents->files.count && !stuck; i++)
        if (unlink(contents->files.items[i]) < 0 && errno != ENOENT)
            stuck = contents->files.items[i];
    for (size_t i = contents->directories.count; i > 0 && !stuck; i--)
        if (rmdir(contents->directories.items[i - 1]) < 0 && errno != ENOTEMPTY && errno != EEXIST)
            stuck = contents->directories.items[i - 1];
    return stuck ? fail(err, "cannot delete %s: %s; check its permissions", stuck, strerror(errno))
                 : 0;
}

static int prune_run(const struct command_flags *flags, const struct known_run *run,
                     struct buffer *result, struct error *err)
{
    char *path = run_dir_usual_place(run->record->run_id);
    struct contents contents = list_contents(path);
    int status = flags->sync.dry_run ? 0 : delete_own(&contents, err);
    if (flags->sync.dry_run)
        buffer_printf(result, "%s\n", path);
    const char *verb = flags->sync.dry_run ? "Would keep" : "Kept";
    for (size_t i = 0; i < contents.others.count && i < MOST_NAMED; i++) {
        buffer_printf(result, "%s ", verb);
        text_add_printable(result, contents.others.items[i], strlen(contents.others.items[i]));
        buffer_add_text(result, ", which rankrun did not write.\n");
    }
    if (contents.others.count > MOST_NAMED)
        buffer_printf(result, "%s %zu more in %s.\n", verb, contents.others.count - MOST_NAMED,
                      path);
    strv_free(&contents.files);
    strv_free(&contents.directories);
    strv_free(&contents.others);
    free(path);
    return status;
}

/* A run whose rankrun was killed has no end, so its files tell how long it went on. */
static bool is_due(const struct known_run *run, millis age)
{
    if (registry_is_live(run))
        return false;
    if (registry_has_ended(run))
        return registry_age(run->record->ended) >= age;
    return !text_equal(run->status, STATUS_SILENT) &&
           (time(NULL) - changes_read(run->directory, SIZE_MAX).latest) * SECOND >= age;
}

/* An array's tasks run inside the array's directory. */
static bool shelters_another(const struct known_runs *runs, const struct known_run *run,
                             const bool *are_due)
{
    for (size_t i = 0; i < runs->count; i++)
        if (!are_due[i] && path_inside(runs->items[i].directory, run->directory))
            return true;
    return false;
}

int pruning_prune(const struct job *job, const struct command_flags *flags, struct buffer *result,
                  struct error *err)
{
    if (!flags->runs.older_than || job->command.count)
        return fail(err, "'prune' takes only an age, as in 'rankrun prune --older-than 30d'");
    struct known_runs runs;
    registry_list(&runs);
    size_t count = 0;
    int status = 0;
    bool *are_due = mem_array(runs.count, sizeof *are_due);
    for (size_t i = 0; i < runs.count; i++)
        are_due[i] = is_due(&runs.items[i], flags->runs.older_than);
    for (const struct known_run *run = runs.items; run < runs.items + runs.count; run++) {
        if (!are_due[run - runs.items] || shelters_another(&runs, run, are_due))
            continue;
        if (prune_run(flags, run, result, err) < 0)
            status = -1;
        else
            count++;
    }
    if (!job->quiet)
        buffer_printf(result, "%s %zu of %zu run%s.\n",
                      flags->sync.dry_run ? "Would prune" : "Pruned", count, runs.count,
                      text_plural(runs.count));
    free(are_due);
    registry_free(&runs);
    return status;
}
