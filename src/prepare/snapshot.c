#include "prepare/snapshot.h"

#include "base/env.h"
#include "base/file.h"
#include "base/regex.h"
#include "base/text.h"
#include "job/launchers/wrappers.h"
#include "prepare/code/file_kinds.h"
#include "prepare/python_env.h"
#include "prepare/sync/code.h"
#include "prepare/sync/folder.h"
#include "prepare/sync/ignore.h"
#include "store/run_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_BYTES = 200 << 20, MOST_FILES = 20000, LARGEST_OTHER_FILE = 1 << 20 };

#define MODULE_RUNNER RUN_DIR_OWN_PREFIX "module.py"
/* Python puts a script's directory first on its path, where -m would put the working directory. */
static const char module_runner[] =
    "import runpy, sys\nrunpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)\n";

struct selection {
    const struct job *job;
    const struct folder *folder;
    /* Both lists have paths within the folder. A directory comes before its contents. */
    struct strv copied;
    struct strv linked; /* left out, but the code may look for them beside itself */
    uint64_t bytes;
};

static bool is_left_out(const struct selection *selection, const FTSENT *entry, const char *name)
{
    bool is_directory = entry->fts_info == FTS_D;
    if (ignore_matches(selection->folder->filters.items, name, is_directory))
        return true;
    if (is_directory)
        return text_equal(entry->fts_name, ".git") || access(entry->fts_path, R_OK | X_OK) < 0 ||
               python_env_is_at(entry->fts_path) || path_exists_in(entry->fts_path, RUN_FILE);
    bool is_code =
        code_includes(selection->job, selection->folder->path, &(struct entry){.name = name});
    return !is_code &&
           (entry->fts_statp->st_size > LARGEST_OTHER_FILE || code_lies_among_results(name));
}

static int select_files(struct selection *selection, struct error *err)
{
    char *top = selection->folder->path;
    FTS *walk = fts_open((char *[]){top, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    bool fits = true;
    for (FTSENT *entry; walk && fits && (entry = fts_read(walk));) {
        if (entry->fts_level == 0 || entry->fts_info == FTS_DP)
            continue;
        const char *name = entry->fts_path + strlen(top) + 1;
        bool is_generated = text_equal(entry->fts_name, "__pycache__") ||
                            text_starts_with(entry->fts_name, RUN_DIR_OWN_PREFIX);
        bool is_copied = !is_generated && (entry->fts_info == FTS_D || entry->fts_info == FTS_F) &&
                         !is_left_out(selection, entry, name);
        if (!is_copied)
            fts_set(walk, entry, FTS_SKIP);
        if (!is_generated)
            strv_add(is_copied ? &selection->copied : &selection->linked, name);
        selection->bytes +=
            is_copied && entry->fts_info == FTS_F ? (uint64_t)entry->fts_statp->st_size : 0;
        fits = selection->bytes <= MOST_BYTES &&
               selection->copied.count + selection->linked.count <= MOST_FILES;
        if (!fits)
            error_set(err,
                      "--snapshot takes up to %d MiB in %d files, and %s has more, as in %.200s; "
                      "list its data in " IGNORE_FILE ", or give --exclude-path",
                      MOST_BYTES >> 20, MOST_FILES, top, name);
    }
    if (walk)
        fts_close(walk);
    return fits ? 0 : -1;
}

static int copy_entry(const char *from, const char *to)
{
    struct stat info;
    if (stat(from, &info) < 0)
        return errno == ENOENT ? 0 : -1;
    if (S_ISDIR(info.st_mode))
        return mkdir(to, PRIVATE_DIRECTORY);
    struct buffer bytes = {0};
    int result =
        file_read(from, MOST_BYTES, &bytes) < 0 || file_replace(to, bytes.data, bytes.length) < 0
            ? -1
            : chmod(to, info.st_mode & S_IRWXU);
    buffer_free(&bytes);
    return result;
}

static int add_entries(const struct strv *names, const char *source, const char *snapshot,
                       int (*add)(const char *from, const char *to), struct error *err)
{
    int result = 0;
    for (size_t i = 0; i < names->count && result == 0; i++) {
        char *from = path_join(source, names->items[i]);
        char *to = path_join(snapshot, names->items[i]);
        if (add(from, to) < 0)
            result = fail(
                err,
                "--snapshot cannot copy %s: %s; leave it out with --exclude-path, or make room",
                from, strerror(errno));
        free(to);
        free(from);
    }
    return result;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info;
    (void)kind;
    (void)place;
    remove(path);
    return 0;
}

void snapshot_remove(const char *run_directory)
{
    char *snapshot = path_join(run_directory, RUN_DIR_SNAPSHOT);
    nftw(snapshot, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    free(snapshot);
}

static int set_time(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info;
    (void)kind;
    (void)place;
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = RUN_DIR_SNAPSHOT_TIME}};
    utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW);
    return 0;
}

static int write_snapshot(const struct selection *selection, const char *snapshot,
                          struct error *err)
{
    const char *source = selection->folder->path;
    char *runner = path_join(snapshot, MODULE_RUNNER);
    int result = path_make_directories(snapshot, PRIVATE_DIRECTORY) < 0
                     ? fail(err, "--snapshot cannot make %s: %s; give --run-dir another", snapshot,
                            strerror(errno))
                     : 0;
    if (result == 0 && (add_entries(&selection->copied, source, snapshot, copy_entry, err) < 0 ||
                        add_entries(&selection->linked, source, snapshot, symlink, err) < 0))
        result = -1;
    if (result == 0 && file_replace(runner, module_runner, strlen(module_runner)) < 0)
        result = fail(err, "--snapshot cannot write %s: %s; make room", runner, strerror(errno));
    free(runner);
    if (result == 0)
        nftw(snapshot, set_time, 16, FTW_PHYS);
    return result;
}

int snapshot_make(const struct job *job, const char *run_directory, struct error *err)
{
    char *snapshot = path_join(run_directory, RUN_DIR_SNAPSHOT);
    struct job top = {.verb = VERB_RUN, .excluded_paths = job->excluded_paths};
    struct folder *folders = NULL;
    size_t count = 0;
    snapshot_remove(run_directory);
    strv_add(&top.sync, job->chdir ? job->chdir : ".");
    int result = folders_read(&top, &(struct sync_flags){0}, &folders, &count, err);
    if (result < 0)
        error_extend(err, "--snapshot copies the directory as a sync does: %s", err->text);
    struct selection selection = {.job = job, .folder = folders};
    if (result == 0 &&
        (select_files(&selection, err) < 0 || write_snapshot(&selection, snapshot, err) < 0))
        result = -1;
    if (result < 0)
        snapshot_remove(run_directory);
    strv_free(&selection.copied);
    strv_free(&selection.linked);
    folders_free(folders, count);
    strv_free(&top.sync);
    free(snapshot);
    return result;
}

/* As path_inside, but either path may reach the directory through a symbolic link. */
static const char *find_part_inside(const char *path, const char *directory)
{
    const char *inside = path_inside(path, directory);
    char *real_directory = inside ? NULL : realpath(directory, NULL);
    for (size_t length = 0; real_directory && !inside && path[length];) {
        length += 1 + strcspn(path + length + 1, "/");
        char *start = str_slice(path, length);
        str_replace(&start, realpath(start, NULL));
        if (text_equal(start, real_directory))
            inside = path + length;
        free(start);
    }
    free(real_directory);
    return inside;
}

/* The caller frees the absolute path. */
static char *locate(const char *typed)
{
    char *path = folder_locate(typed ? typed : ".", &(struct error){0});
    return path ? path : path_join("/", typed ? typed : ".");
}

/* Returns the path of the snapshot's own copy, or NULL. The original need not exist any more. */
static char *find_copy(const char *path, const char *directory, const char *source,
                       const char *snapshot)
{
    char *whole = path_inside(path, "~") ? locate(path) : path_join(directory, path);
    str_replace(&whole, path_tidy(whole));
    const char *inside = find_part_inside(whole, source);
    char *copy =
        inside && !path_inside(whole, snapshot) ? str_format("%s%s", snapshot, inside) : NULL;
    struct stat info;
    if (copy && (lstat(copy, &info) < 0 || S_ISLNK(info.st_mode)))
        str_replace(&copy, NULL);
    free(whole);
    return copy;
}

static bool may_be_result(const struct strv *command, size_t index, const char *path)
{
    const char *flag = path > command->items[index] || index == 0 ? command->items[index]
                                                                  : command->items[index - 1];
    return !file_is_source(path) &&
           regex_matches("^-[^=]*(?:out|save|dump|result|metric|report)|^-o$", flag);
}

/* Puts the module runner in the place of Python's -m, which may be joined to other flags and to the
 * module's name, as in -um and -mtrain. */
static void replace_module_flag(struct strv *command, const char *snapshot)
{
    struct command_target target = wrappers_find_target(command);
    if (target.kind != TARGET_PYTHON_MODULE)
        return;
    size_t flag_at = target.at - (target.name == command->items[target.at]);
    const char *flag = command->items[flag_at];
    size_t length_before = text_equal(flag, "--module") ? 1 : strcspn(flag, "m");
    struct strv words = {0};
    for (size_t i = 0; i < flag_at; i++)
        strv_add(&words, command->items[i]);
    if (length_before > strlen("-"))
        strv_add_owned(&words, str_slice(flag, length_before));
    strv_add_owned(&words, path_join(snapshot, MODULE_RUNNER));
    strv_add(&words, target.name);
    strv_add_array(&words, command->items + target.at + 1);
    strv_free(command);
    *command = words;
}

/* Only code and settings are redirected. Any other file among the arguments may be a result, which
 * belongs in the working directory. */
static void redirect_command(struct job *job, const char *directory, const char *source,
                             const char *snapshot)
{
    if (!job->module)
        replace_module_flag(&job->command, snapshot);
    for (size_t i = 0; i < job->command.count; i++) {
        char *word = job->command.items[i];
        const char *path = *word == '-' && strchr(word, '=') ? strchr(word, '=') + 1 : word;
        bool is_code = file_is_source(path) || file_is_settings(path) ||
                       (i == 0 && !job->module && strchr(path, '/'));
        char *copy = is_code && !may_be_result(&job->command, i, path)
                         ? find_copy(path, directory, source, snapshot)
                         : NULL;
        if (copy)
            str_replace(&job->command.items[i],
                        str_format("%.*s%s", (int)(path - word), word, copy));
        free(copy);
    }
    if (!job->module)
        return;
    struct strv command = {0};
    strv_add_owned(&command, path_join(snapshot, MODULE_RUNNER));
    strv_add(&command, job->module);
    strv_add_all(&command, &job->command);
    strv_free(&job->command);
    job->command = command;
    str_replace(&job->module, NULL);
}

/* Adds the entries of the ranks' PYTHONPATH in their order. The last --prepend comes first. */
static void list_python_path(const struct job *job, struct strv *places)
{
    struct strv prepended = {0};
    env_list(&job->prepend, "PYTHONPATH", &prepended);
    for (size_t i = prepended.count; i > 0; i--)
        strv_add_split(places, prepended.items[i - 1], ':');
    strv_free(&prepended);
    const char *value = env_get(&job->env, "PYTHONPATH");
    if (!value && !strv_contains(&job->unset, "PYTHONPATH"))
        value = getenv("PYTHONPATH");
    if (value && *value)
        strv_add_split(places, value, ':');
}

/* The project itself is added too, because an editable install leads back to the original. */
static void redirect_imports(struct job *job, const char *directory, const char *source,
                             const char *snapshot)
{
    struct strv places = {0};
    list_python_path(job, &places);
    if (path_exists_in(snapshot, "pyproject.toml") || path_exists_in(snapshot, "setup.py"))
        strv_add_owned(&places, path_join(source, path_exists_in(snapshot, "src") ? "src" : "."));
    for (size_t i = places.count; i > 0; i--) {
        char *copy = find_copy(places.items[i - 1], directory, source, snapshot);
        if (copy)
            strv_printf(&job->prepend, "PYTHONPATH=%s", copy);
        free(copy);
    }
    strv_free(&places);
}

void snapshot_apply(struct job *job, const char *run_directory)
{
    char *here = get_current_dir_name();
    char *source = locate(job->chdir);
    char *snapshot = str_format("%s/" RUN_DIR_SNAPSHOT, run_directory);
    str_replace(&snapshot, path_join(here ? here : "/", snapshot));
    for (size_t i = 0; i < max_size(job->role_count, 1); i++) {
        struct job *part = job->role_count ? &job->roles[i] : job;
        char *directory = locate(part->chdir);
        redirect_command(part, directory, source, snapshot);
        redirect_imports(part, directory, source, snapshot);
        free(directory);
        if (part->container)
            strv_add(&part->mounts, snapshot);
    }
    if (job_names_hosts(job) && !job->is_submitted)
        strv_add(&job->sync, snapshot);
    free(snapshot);
    free(source);
    free(here);
}
