#include "prepare/code/listing.h"

#include "base/digest.h"
#include "base/duration.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "prepare/code/entry.h"
#include "prepare/code/file_kinds.h"
#include "prepare/code/libraries.h"
#include "prepare/code/mentions.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>

/* A directory with more entries holds data. */
enum { MOST_ENTRIES = 20000, LONGEST_TEXT = 4 << 20, DIGESTED_BYTES = 4 << 20 };

/* Decides how a directory's files are classified, and whether they must be mentioned to count. */
enum directory_kind {
    DIRECTORY_MENTIONED, /* it may hold results too */
    DIRECTORY_ROOT,
    DIRECTORY_WHOLE, /* a package or a directory of settings: a program may load any file there */
};

struct candidate {
    char *path;
    enum directory_kind directory_kind; /* of the directory that holds the file */
};

struct search {
    const char *directory;
    const char *words_directory; /* where the paths among the next words start */
    /* The job's program, if it lies in that directory. The texts of any other compiled file would
     * mention nearly everything. */
    char *own_program;
    struct mentions mentions;
    struct candidate *candidates; /* seen, but not mentioned so far */
    size_t candidate_count;
    json_t *taken; /* the paths of files, and the real paths of directories */
    struct strv libraries;
    struct strv *answer;
};

static bool is_settings(const char *name)
{
    static const char *const signs[] = {"conf", "cfg", "setting", "param", NULL};
    return file_is_settings(name) || (text_ends_with(name, ".json") && text_holds_any(name, signs));
}

static bool is_small_data(const char *name)
{
    return text_ends_with(name, ".json") || text_ends_with(name, ".txt") ||
           text_ends_with(name, ".xml");
}

/* These are the machine's and not the job's, and differ from host to host. */
static bool is_system_path(const char *path)
{
    static const char *const places[] = {"/proc",     "/sys",     "/dev",      "/etc",   "/run",
                                         "/bin",      "/sbin",    "/lib",      "/lib64", "/usr/bin",
                                         "/usr/sbin", "/usr/lib", "/usr/lib64"};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (path_inside(path, places[i]))
            return !path_inside(path, "/dev/shm") && !path_inside(path, "/run/media");
    return false;
}

/* Other people's files are there, and change at any time. */
static bool is_shared_by_all(const char *path)
{
    return text_is_among(path, (const char *[]){"/", "/tmp", "/home", "/usr", NULL});
}

static bool is_new(struct search *search, const char *key)
{
    bool is_known = json_object_get(search->taken, key) != NULL;
    json_object_set_nocheck(search->taken, key, json_true());
    return !is_known;
}

static enum code_kind classify(const char *path, enum directory_kind directory_kind)
{
    const char *name = path_last_name(path);
    if (file_is_source(name))
        return CODE_SOURCE;
    if (file_is_shared_library(name) ||
        (is_settings(name) && directory_kind != DIRECTORY_MENTIONED))
        return CODE_SETTINGS;
    if (is_settings(name) || is_small_data(name))
        return CODE_DATA;
    enum program_kind program = file_program_kind(path);
    if (program == PROGRAM_SCRIPT)
        return CODE_SOURCE;
    return program == PROGRAM_ELF ? CODE_SETTINGS : CODE_NONE;
}

static void follow_paths(struct search *search, const char *directory);
static void open_directory(struct search *search, const char *path,
                           enum directory_kind directory_kind);

/* A script may reach the modules above it by a path that it works out. */
static void open_script_directories(struct search *search, const char *directory, const char *text)
{
    open_directory(search, directory, DIRECTORY_ROOT);
    if (!strstr(text, "sys.path") && !strstr(text, "PYTHONPATH"))
        return;
    char *above = str_copy(directory);
    for (int level = 0; level < 2; level++) {
        str_replace(&above, path_join(above, ".."));
        str_replace(&above, path_tidy(above));
        if (!is_shared_by_all(above))
            open_directory(search, above, DIRECTORY_ROOT);
    }
    free(above);
}

static void take_file(struct search *search, const char *path, enum code_kind kind)
{
    struct stat info;
    if (!kind || stat(path, &info) < 0 || !S_ISREG(info.st_mode) ||
        (kind == CODE_DATA && info.st_size > LONGEST_TEXT) || !is_new(search, path))
        return;
    char *digest = digest_file(path, DIGESTED_BYTES);
    if (digest)
        code_entry_add(search->answer,
                       (struct code_entry){kind, digest_bytes(digest, strlen(digest)),
                                           nanoseconds_of(info.st_mtim)},
                       path);
    free(digest);
    struct buffer text = {0};
    if (kind != CODE_DATA && file_read(path, LONGEST_TEXT, &text) == 0 &&
        (strlen(buffer_text(&text)) == text.length || text_equal(path, search->own_program))) {
        char *directory = path_directory(path);
        str_replace(&directory, path_tidy(directory));
        mentions_add(&search->mentions, buffer_text(&text), text.length);
        follow_paths(search, directory);
        if (kind == CODE_SOURCE)
            open_script_directories(search, directory, buffer_text(&text));
        free(directory);
    }
    buffer_free(&text);
}

static void open_directory(struct search *search, const char *path,
                           enum directory_kind directory_kind)
{
    if (text_ends_with(path, "site-packages") || text_ends_with(path, "dist-packages")) {
        strv_add(&search->libraries, path);
        return;
    }
    char *real = realpath(path, NULL);
    DIR *directory = real && !is_system_path(real) && is_new(search, real) ? opendir(path) : NULL;
    free(real);
    if (!directory)
        return;
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(directory)) && ++count <= MOST_ENTRIES;) {
        const char *name = entry->d_name;
        if (text_is_among(name, (const char *[]){".", "..", ".git", "__pycache__", NULL}))
            continue;
        if (entry->d_type == DT_REG && strchr(name + 1, '.') && !file_is_source(name) &&
            !is_settings(name) && !file_is_shared_library(name) && !is_small_data(name))
            continue;
        search->candidates =
            mem_grow(search->candidates, search->candidate_count, sizeof *search->candidates);
        search->candidates[search->candidate_count++] =
            (struct candidate){path_join(path, name), directory_kind};
    }
    closedir(directory);
    if (count <= MOST_ENTRIES)
        code_entry_add(search->answer, (struct code_entry){.kind = CODE_DIRECTORY}, path);
}

static void take_directory(struct search *search, const char *path, enum directory_kind outer)
{
    size_t libraries = search->libraries.count;
    libraries_find(path, &search->libraries);
    bool is_whole = outer == DIRECTORY_WHOLE || path_exists_in(path, "__init__.py") ||
                    env_name_matches(path_last_name(path), (const char *[]){"conf*", "cfg*", NULL});
    if (libraries == search->libraries.count)
        open_directory(search, path, is_whole ? DIRECTORY_WHOLE : DIRECTORY_MENTIONED);
}

/* Returns NULL for a system path. */
static char *resolve(const char *directory, const char *path)
{
    const char *home = getenv("HOME");
    bool is_at_home = home && (text_starts_with(path, "~/") || text_starts_with(path, "HOME/"));
    char *whole = is_at_home ? path_join(home, strchr(path, '/') + 1) : path_join(directory, path);
    str_replace(&whole, path_tidy(whole));
    if (is_system_path(whole))
        str_replace(&whole, NULL);
    return whole;
}

enum use { USE_MENTIONED, USE_ARGUMENT, USE_SOURCED, USE_SEARCHED };

static void take_path(struct search *search, const char *directory, const char *given, enum use use)
{
    char *path = resolve(directory, given);
    if (path && path_is_file(path)) {
        bool is_near = use == USE_ARGUMENT || !path_inside(path, search->directory);
        enum code_kind kind = use == USE_SOURCED
                                  ? CODE_SOURCE
                                  : classify(path, is_near ? DIRECTORY_ROOT : DIRECTORY_MENTIONED);
        libraries_find(path, &search->libraries);
        /* A data file in the job's directory is left to take_reached, which knows the kind of the
         * file's directory. */
        if (is_near || kind != CODE_DATA)
            take_file(search, path, !kind && use == USE_ARGUMENT ? CODE_DATA : kind);
    } else if (path && use == USE_SEARCHED && !is_shared_by_all(path)) {
        open_directory(search, path, DIRECTORY_ROOT);
    } else if (path && text_starts_with(path_last_name(path), "conf")) {
        take_directory(search, path, DIRECTORY_MENTIONED);
    }
    free(path);
}

/* A relative path may start where the job runs, or where the file that has it lies. */
static void follow_paths(struct search *search, const char *directory)
{
    struct mentions *mentions = &search->mentions;
    struct strv lists[] = {[USE_MENTIONED] = mentions->paths,
                           [USE_SOURCED] = mentions->sourced,
                           [USE_SEARCHED] = mentions->places};
    *mentions = (struct mentions){.names = mentions->names};
    for (enum use use = 0; use < COUNT_OF(lists); use++) {
        for (size_t i = 0; i < lists[use].count; i++) {
            take_path(search, search->directory, lists[use].items[i], use);
            if (!text_equal(directory, search->directory))
                take_path(search, directory, lists[use].items[i], use);
        }
        strv_free(&lists[use]);
    }
}

static bool is_reached(const struct search *search, struct candidate candidate)
{
    const char *name = path_last_name(candidate.path);
    bool is_code = file_is_source(name) || is_settings(name) || file_is_shared_library(name);
    if (*name != '.' && candidate.directory_kind == DIRECTORY_WHOLE &&
        (is_code || !strchr(name, '.')))
        return true;
    return is_code ? mentions_suggest(&search->mentions, name)
                   : mentions_have(&search->mentions, name);
}

/* Each file that is taken may mention others that were passed over. */
static void take_reached(struct search *search)
{
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (size_t i = 0; i < search->candidate_count; i++) {
            struct candidate candidate = search->candidates[i];
            if (!candidate.path || !is_reached(search, candidate))
                continue;
            search->candidates[i].path = NULL;
            has_grown = true;
            if (path_is_directory(candidate.path))
                take_directory(search, candidate.path, candidate.directory_kind);
            else if (path_is_file(candidate.path))
                take_file(search, candidate.path,
                          classify(candidate.path, candidate.directory_kind));
            free(candidate.path);
        }
    }
}

static void take_word(struct search *search, const char *word)
{
    const char *value = strchr(word, '=') ? strchr(word, '=') + 1 : "";
    if (text_starts_with(word, "library=")) {
        strv_add(&search->libraries, value);
    } else if (text_starts_with(word, "root=")) {
        take_path(search, search->directory, value, USE_SEARCHED);
    } else if (text_starts_with(word, "chdir=")) {
        search->words_directory = value;
        take_path(search, search->directory, value, USE_SEARCHED);
    } else if (text_starts_with(word, "file=")) {
        char *path = path_join(search->directory, value);
        take_file(search, path, CODE_SETTINGS);
        free(path);
    } else if (text_starts_with(word, "word=") || text_starts_with(word, "program=")) {
        take_path(search, search->words_directory, value, USE_ARGUMENT);
        if (strchr(value, '='))
            take_path(search, search->words_directory, strchr(value, '=') + 1, USE_ARGUMENT);
        mentions_add(&search->mentions, value, strlen(value));
        follow_paths(search, search->words_directory);
    }
}

static void list_libraries(struct search *search, time_t begun)
{
    const struct mentions *mentions = &search->mentions;
    if (!mentions_have(mentions, "py") && !mentions_have(mentions, "python") &&
        !mentions_have(mentions, "python3"))
        return;
    for (size_t i = 0; i < search->libraries.count; i++) {
        char *real = realpath(search->libraries.items[i], NULL);
        if (real && is_new(search, real))
            libraries_list(search->libraries.items[i], begun, search->answer);
        free(real);
    }
}

static int list(char **words, const time_t *packages_since, struct strv *answer, struct error *err)
{
    static const char unnamed[] = "sitecustomize usercustomize"; /* Python imports them by itself */
    struct strv given = {0};
    strv_add_array(&given, words);
    struct search search = {.directory = env_get(&given, "directory"),
                            .words_directory = env_get(&given, "directory"),
                            .mentions.names = json_object(),
                            .taken = json_object(),
                            .answer = answer};
    int result = search.directory ? 0 : fail(err, "its shell did not say where the job runs");
    if (result == 0) {
        search.own_program = resolve(search.directory, env_text(&given, "program"));
        if (search.own_program && !path_inside(search.own_program, search.directory))
            str_replace(&search.own_program, NULL);
        mentions_add(&search.mentions, unnamed, strlen(unnamed));
        open_directory(&search, search.directory, DIRECTORY_ROOT);
        for (size_t i = 0; i < given.count; i++)
            take_word(&search, given.items[i]);
        take_reached(&search);
        if (packages_since)
            list_libraries(&search, *packages_since);
    }
    for (size_t i = 0; i < search.candidate_count; i++)
        free(search.candidates[i].path);
    free(search.candidates);
    free(search.own_program);
    json_decref(search.mentions.names);
    json_decref(search.taken);
    strv_free(&search.libraries);
    strv_free(&given);
    return result;
}

int listing_remote_op(char **words, struct strv *answer, struct error *err)
{
    return list(words + 1, &(time_t){strtoll(words[0], NULL, 10)}, answer, err);
}

int listing_without_packages(char **words, struct strv *answer, struct error *err)
{
    return list(words, NULL, answer, err);
}
