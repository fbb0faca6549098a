#include "prepare/code/record.h"

#include "base/env.h"
#include "base/file.h"
#include "base/json.h"
#include "prepare/code/entry.h"
#include "prepare/code/listing.h"

#include <errno.h>
#include <stdlib.h>

/* The digest of each file of code or settings, by its path. */
static json_t *list_code(const json_t *words)
{
    struct strv request = {0};
    struct strv answer = {0};
    json_list_texts(words, &request);
    listing_without_packages(request.items, &answer, &(struct error){0});
    char *directory = realpath(env_text(&request, "directory"), NULL);
    json_t *files = json_object();
    for (size_t i = 0; i < answer.count; i++) {
        const char *path = NULL;
        struct code_entry entry = code_entry_read(answer.items[i], &path);
        const char *inside = path && directory ? path_inside(path, directory) : NULL;
        path = inside && *inside ? inside + 1 : path;
        if (path && (entry.kind == CODE_SOURCE || entry.kind == CODE_SETTINGS))
            json_object_set_new(files, path, json_integer((json_int_t)(entry.digest >> 1)));
    }
    free(directory);
    strv_free(&answer);
    strv_free(&request);
    return files;
}

/* New files are not named, because the job may have written them. A file that starts to use a new
 * file has changed itself. */
static char *name_changes(json_t *before, const json_t *now)
{
    struct strv changed = {0};
    for (void *at = json_object_iter(before); at; at = json_object_iter_next(before, at))
        if (!json_equal(json_object_iter_value(at), json_object_get(now, json_object_iter_key(at))))
            strv_add(&changed, json_object_iter_key(at));
    char *text = changed.count ? strv_join(&changed, ", ") : NULL;
    strv_free(&changed);
    return text;
}

int code_record_remote_op(char **words, struct strv *answer, struct error *err)
{
    struct strv request = {0};
    strv_add_array(&request, words + 1);
    json_t *earlier = json_load_file(words[0], 0, NULL);
    json_t *record = json_pack("{s:o}", "words", json_texts(&request));
    json_object_set_new(record, "files", list_code(json_object_get(record, "words")));
    char *changes =
        name_changes(json_object_get(earlier, "files"), json_object_get(record, "files"));
    if (changes)
        strv_add_owned(answer, changes);
    struct buffer text = {0};
    json_append(&text, record);
    int result = file_replace(words[0], text.data, text.length) < 0
                     ? fail(err, "cannot write %s: %s", words[0], strerror(errno))
                     : 0;
    buffer_free(&text);
    json_decref(earlier);
    strv_free(&request);
    return result;
}

static bool is_same_file(const char *copy, const char *original)
{
    struct buffer a = {0};
    struct buffer b = {0};
    bool is_same = file_read(copy, SIZE_MAX / 2, &a) == 0 &&
                   file_read(original, a.length + 1, &b) == 0 && a.length == b.length &&
                   memcmp(buffer_text(&a), buffer_text(&b), a.length) == 0;
    buffer_free(&b);
    buffer_free(&a);
    return is_same;
}

/* Compares the snapshot's copies of the recorded files with the originals. The record's own digests
 * cannot be used, because they may be of the copies, or be younger than the snapshot. */
static char *compare_snapshot(json_t *record, const char *snapshot)
{
    struct strv words = {0};
    struct strv changed = {0};
    json_t *files = json_object_get(record, "files");
    json_list_texts(json_object_get(record, "words"), &words);
    char *directory = realpath(env_text(&words, "directory"), NULL);
    for (void *at = json_object_iter(files); directory && at;
         at = json_object_iter_next(files, at)) {
        char *whole = path_join(directory, json_object_iter_key(at));
        const char *inside = path_inside(whole, snapshot);
        inside = inside ? inside : path_inside(whole, directory);
        char *copy = str_format("%s%s", snapshot, inside ? inside : "");
        char *original = str_format("%s%s", directory, inside ? inside : "");
        if (inside && path_is_file(copy) && !is_same_file(copy, original) &&
            !strv_contains(&changed, inside + 1))
            strv_add(&changed, inside + 1);
        free(original);
        free(copy);
        free(whole);
    }
    char *text = changed.count ? strv_join(&changed, ", ") : NULL;
    free(directory);
    strv_free(&changed);
    strv_free(&words);
    return text;
}

char *code_record_find_changes(const char *path, const char *snapshot)
{
    json_t *record = json_load_file(path, 0, NULL);
    char *changes = path_is_directory(snapshot) ? compare_snapshot(record, snapshot) : NULL;
    json_t *now = record && !changes ? list_code(json_object_get(record, "words")) : NULL;
    changes = changes ? changes : name_changes(json_object_get(record, "files"), now);
    json_decref(now);
    json_decref(record);
    return changes;
}
