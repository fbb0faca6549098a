#include "prepare/sync/folder.h"

#include "base/file.h"
#include "base/text.h"
#include "base/text_decode.h"
#include "control/caller.h"
#include "prepare/sync/claim.h"
#include "prepare/sync/history.h"
#include "prepare/sync/ignore.h"
#include "prepare/sync/rsync.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { LARGEST_IGNORE_FILE = 256 << 10 };

char *folder_locate(const char *typed, struct error *err)
{
    const char *home = getenv("HOME");
    char *path = caller_path(typed, err);
    if (path && *path == '~')
        str_replace(&path, str_format("%s%s", home ? home : "", path + 1));
    /* Only the disk knows where ".." leads from a link. */
    char *real = path ? realpath(path, NULL) : NULL;
    if (path)
        str_replace(&path, path_tidy(path));
    char *tidy_real = real ? realpath(path, NULL) : NULL;
    if (real && !text_equal(real, tidy_real))
        str_replace(&path, str_copy(real));
    free(tidy_real);
    free(real);
    return path;
}

static int check_source(const struct sync_flags *flags, const char *path, struct error *err)
{
    const char *home = getenv("HOME");
    if (path_is_file(path))
        return fail(err, "cannot sync %s, which is a file; name its directory", path);
    if (access(path, R_OK | X_OK) < 0)
        return fail(err, "cannot sync %s: %s; check the path. Nothing was copied", path,
                    strerror(errno));
    if (text_equal(path, "/") || (flags->deletes && home && path_inside(home, path)))
        return fail(err,
                    "will not sync %s%s, which holds each host's home; name directories inside it",
                    path, flags->deletes ? " with --delete" : "");
    return 0;
}

static int read_ignore_file(struct folder *folder, struct error *err)
{
    struct buffer text = {0};
    char *path = path_join(folder->path, IGNORE_FILE);
    int result = file_read(path, LARGEST_IGNORE_FILE, &text) < 0 && errno != ENOENT
                     ? fail(err, "cannot read %s: %s", path, strerror(errno))
                     : 0;
    text_decode(&text, NULL);
    if (result == 0 && strlen(buffer_text(&text)) != text.length)
        result = fail(err, "%s is not plain text; save it as UTF-8", path);
    ignore_add_filters(buffer_text(&text), &folder->filters);
    free(path);
    buffer_free(&text);
    return result;
}

/* People give a path as their shell completes it, and not from the top of the directory. */
static void exclude_if_inside(struct folder *folder, const char *typed)
{
    char *path = folder_locate(typed, &(struct error){0});
    const char *inside = path ? path_inside(path, folder->path) : NULL;
    if (inside && *inside)
        strv_printf(&folder->filters, "-%s", inside);
    free(path);
}

static bool is_in_ssh_directory(const char *path)
{
    char *real = realpath(path, NULL);
    str_replace(&real, str_format("%s/ %s/", path, real ? real : ""));
    bool does = strstr(real, "/.ssh/") != NULL;
    free(real);
    return does;
}

static int read_folder(const struct job *job, const struct sync_flags *flags, const char *typed,
                       struct folder *folder, struct error *err)
{
    folder->flags = flags;
    if (!*typed)
        return fail(err, "a directory's name is empty; check for an unset shell variable");
    if (!(folder->path = folder_locate(typed, err)))
        return -1;
    if (is_in_ssh_directory(folder->path))
        return fail(err,
                    "will not sync %s, as private keys stay on their host; use 'rankrun trust'",
                    folder->path);
    strv_add_each(&folder->filters, "-.ssh/", ("-" CLAIM_PREFIX "*"),
                  ("-" RSYNC_PARTIAL_DIRECTORY "/"));
    exclude_if_inside(folder, "~/" HISTORY_DIRECTORY);
    for (size_t i = 0; i < job->excluded_paths.count; i++)
        exclude_if_inside(folder, job->excluded_paths.items[i]);
    char *patterns = strv_join(&job->excluded_paths, "\n");
    ignore_add_filters(patterns, &folder->filters);
    free(patterns);
    if (!flags->pull)
        return check_source(flags, folder->path, err) < 0 ? -1 : read_ignore_file(folder, err);
    folder->into = folder_locate(flags->into ? flags->into : "pulled", err);
    if (folder->into)
        exclude_if_inside(folder, folder->into);
    return folder->into ? 0 : -1;
}

int folders_read(const struct job *job, const struct sync_flags *flags, struct folder **folders,
                 size_t *count, struct error *err)
{
    if (flags->into && !flags->pull)
        return fail(err, "--into has no use without --pull; add that, or drop it");
    struct strv typed = {0};
    if (job->verb == VERB_SYNC)
        strv_add_all(&typed, &job->command);
    if (!flags->pull)
        strv_add_all(&typed, &job->sync);
    *folders = mem_array(typed.count, sizeof **folders);
    *count = typed.count;
    int result = 0;
    for (size_t i = 0; i < typed.count && result == 0; i++) {
        struct folder *folder = &(*folders)[i];
        result = read_folder(job, flags, typed.items[i], folder, err);
        for (const struct folder *other = *folders; result == 0 && flags->pull && other < folder;
             other++)
            if (text_equal(path_last_name(other->path), path_last_name(folder->path)))
                result = fail(
                    err, "%s and %s would be pulled into one folder; pull each with its own --into",
                    other->path, folder->path);
    }
    strv_free(&typed);
    return result;
}

void folders_free(struct folder *folders, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(folders[i].path);
        free(folders[i].into);
        strv_free(&folders[i].filters);
    }
    free(folders);
}

char *folder_of_host(const struct folder *folder, const char *label)
{
    return str_format("%s/%s/%s", folder->into, label, path_last_name(folder->path));
}
