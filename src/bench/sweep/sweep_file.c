#include "bench/sweep/sweep_file.h"

#include "base/env.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "bench/aliases.h"
#include "bench/sweep/cases.h"
#include "bench/sweep/fingerprint.h"
#include "control/run_spec.h"
#include "job/config/role_config.h"
#include "job/secrets.h"
#include "store/run_dir.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static bool is_finished(const char *directory)
{
    json_t *record = stored_load(directory, SWEEP_FILE, &(struct error){0});
    bool is = json_is_true(json_object_get(record, "finished"));
    json_decref(record);
    return is;
}

/* Returns 0 if there is none. The user may have deleted earlier sweeps, so numbers may
 * be missing. */
static uint32_t find_latest_number(const char *prefix)
{
    char *home = run_dir_usual_place("");
    DIR *directory = home ? opendir(home) : NULL;
    uint32_t latest = 0;
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        uint32_t number = 0;
        if (text_starts_with(entry->d_name, prefix) &&
            text_to_number(entry->d_name + strlen(prefix), 1, UINT32_MAX - 1, &number))
            latest = number > latest ? number : latest;
    }
    if (directory)
        closedir(directory);
    free(home);
    return latest;
}

/* A command's sweeps are numbered, and only the latest may be resumed. */
static char *choose_name(const struct job *sweep, const struct command_flags *flags)
{
    char *digest = fingerprint_command(sweep);
    char *prefix = str_format("sweep-%s-", digest);
    uint32_t latest = find_latest_number(prefix);
    char *name = str_format("%s%u", prefix, latest);
    char *place = run_dir_usual_place(name);
    if (latest == 0 || flags->bench.fresh || is_finished(place))
        str_replace(&name, str_format("%s%u", prefix, latest + 1));
    free(place);
    free(prefix);
    free(digest);
    return name;
}

static json_t *describe_command(const struct strv *words, const struct strv *secrets)
{
    struct strv masked = {0};
    strv_add_each(&masked, "rankrun", "bench");
    secrets_mask_arguments(&masked, words);
    for (size_t i = 1; i < masked.count; i++) {
        struct buffer word = {0};
        bool is_attached = text_starts_with(masked.items[i], "--setup=");
        bool is_script = (is_attached || text_equal(masked.items[i - 1], "--setup")) &&
                         strchr(masked.items[i], ' ');
        buffer_printf(&word, "%s%s", is_script && is_attached ? "--setup=" : "",
                      is_script ? MASKED_VALUE : masked.items[i]);
        str_replace(&masked.items[i], aliases_mask(buffer_text(&word)));
        secrets_mask_values(&masked.items[i], secrets);
        buffer_free(&word);
    }
    char *line = text_command_line(&masked);
    json_t *text = json_text(line);
    free(line);
    strv_free(&masked);
    return text;
}

static json_t *describe_now(void)
{
    char stamp[32] = "";
    struct tm utc;
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&(time_t){time(NULL)}, &utc));
    return json_string(stamp);
}

static json_t *begin_record(const struct strv *words, const struct strv *secrets)
{
    char *here = get_current_dir_name();
    json_t *record = json_pack("{s:i, s:s, s:o, s:o, s:o, s:b, s:[], s:[]}", "format", JSON_FORMAT,
                               "version", RANKRUN_VERSION, "started", describe_now(), "command",
                               describe_command(words, secrets), "directory", json_text(here),
                               "finished", false, "hosts", "cases");
    free(here);
    return record;
}

static int check_vacant(const struct sweep_file *sweep_file, const char *name, struct error *err)
{
    char *path = path_join(sweep_file->directory.path, name);
    int result = lstat(path, &(struct stat){0}) == 0
                     ? fail(err,
                            "%s is there already, and the sweep would write to it; move it, "
                            "or give --run-dir another",
                            path)
                     : 0;
    free(path);
    return result;
}

int sweep_file_check_room(const struct sweep_file *sweep_file, const json_t *entry,
                          struct error *err)
{
    return json_object_get(entry, "repeats")
               ? 0
               : check_vacant(sweep_file, json_text_at(entry, "directory"), err);
}

static int load_record(struct sweep_file *sweep_file, const struct job *sweep,
                       const struct command_flags *flags, struct error *err)
{
    const char *path = sweep_file->directory.path;
    json_t *record = sweep_file->record = stored_load(path, SWEEP_FILE, err);
    if (!record || !json_is_array(json_object_get(record, "cases")) ||
        !json_is_array(json_object_get(record, "hosts")) || !*json_text_at(record, "started"))
        return fail_within(err,
                           "%s/" SWEEP_FILE
                           " is not a sweep's record that this rankrun can go on with%s%s%s; "
                           "give --run-dir another",
                           path, record ? "" : " (", record ? "" : err->text, record ? "" : ")");
    if (flags->bench.fresh && !sweep->is_submitted)
        return fail(err, "%s holds a sweep, which --fresh does not delete; give --run-dir another",
                    path);
    const json_t *cases = json_object_get(record, "cases");
    /* An older sweep holds its secrets in clear. They get their numbers before any new ones. */
    for (size_t i = 0; i < json_array_size(cases); i++) {
        struct strv assignments = {0};
        stored_read_params(json_array_get(cases, i), &assignments);
        free(sweep_file_name_case(sweep_file, &assignments));
        strv_free(&assignments);
    }
    return 0;
}

int sweep_file_open(struct sweep_file *sweep_file, const struct job *sweep,
                    const struct command_flags *flags, const struct strv *words,
                    const struct strv *secrets, struct error *err)
{
    *sweep_file = (struct sweep_file){
        .secrets = secrets, .is_directory_new = !sweep->run_dir || !path_exists(sweep->run_dir)};
    char *name = sweep->run_dir ? NULL : choose_name(sweep, flags);
    int result = run_dir_open(&sweep_file->directory, sweep->run_dir, name, err);
    free(name);
    if (result < 0)
        return fail_within(err, "%s; give --run-dir another", err->text);
    if (stored_exists(sweep_file->directory.path, SWEEP_FILE))
        return load_record(sweep_file, sweep, flags, err);
    static const char *const own_files[] = {SWEEP_FILE, CODE_FILE, REPORT_FILE};
    for (size_t i = 0; i < COUNT_OF(own_files); i++)
        if (check_vacant(sweep_file, own_files[i], err) < 0)
            return -1;
    sweep_file->record = begin_record(words, secrets);
    return 0;
}

void sweep_file_close(struct sweep_file *sweep_file)
{
    if (sweep_file->directory.path && sweep_file->is_directory_new)
        rmdir(sweep_file->directory.path); /* only if nothing came of it */
    run_dir_close(&sweep_file->directory);
    json_decref(sweep_file->record);
    sweep_file->record = NULL;
}

/* Masks the rest of a line after a secret's key, as in "HF_TOKEN: value". */
static void add_yaml_line(const char *line, struct buffer *out)
{
    for (const char *colon = line; (colon = strstr(colon, ": ")); colon++) {
        const char *start = colon;
        while (start > line && !strchr(" {[,", start[-1]))
            start--;
        char *key = str_slice(start, (size_t)(colon - start));
        bool is_secret = name_is_secret(key) && !text_starts_with(colon, ": ${");
        free(key);
        if (is_secret) {
            buffer_printf(out, "%.*s: " MASKED_VALUE, (int)(colon - line), line);
            return;
        }
    }
    buffer_add_text(out, line);
}

static char *mask_file(const struct buffer *text, const struct strv *secrets)
{
    struct strv lines = {0};
    struct buffer out = {0};
    char *plain = str_slice(text->length ? text->data : "", text->length);
    strv_add_split(&lines, plain, '\n');
    free(plain);
    for (size_t i = 0; i < lines.count; i++) {
        buffer_add_text(&out, i ? "\n" : "");
        add_yaml_line(lines.items[i], &out);
    }
    secrets_mask_assignments(&out);
    char *masked = buffer_take(&out);
    secrets_mask_values(&masked, secrets);
    strv_free(&lines);
    return masked;
}

static void keep_files(const struct sweep_file *sweep_file, const struct job_config *config)
{
    static const char *const names[] = {[LAYER_SITE] = "site.yaml", [LAYER_JOB] = "job.yaml"};
    for (size_t layer = 0; layer < LAYER_FLAGS; layer++) {
        char *path = path_join(sweep_file->directory.path, names[layer]);
        char *text = mask_file(&config->texts[layer], sweep_file->secrets);
        if (config->files[layer] && lstat(path, &(struct stat){0}) < 0)
            file_replace(path, text, strlen(text));
        free(text);
        free(path);
    }
}

int sweep_file_save(const struct sweep_file *sweep_file, const struct job *sweep,
                    const struct command_flags *flags, struct error *err)
{
    struct measuring measuring = stored_merge_measuring(
        &flags->report.measuring, json_object_get(sweep_file->record, "measuring"));
    json_object_set_new(sweep_file->record, "measuring", stored_describe_measuring(&measuring));
    keep_files(sweep_file, sweep->view->config);
    return stored_save(sweep_file->directory.path, SWEEP_FILE, sweep_file->record, err);
}

char *sweep_file_name_case(const struct sweep_file *sweep_file, const struct strv *assignments)
{
    struct strv shown = {0};
    aliases_give(sweep_file->record, assignments, sweep_file->secrets, &shown);
    char *name = cases_name(&shown);
    strv_free(&shown);
    return name;
}

json_t *sweep_file_case(struct sweep_file *sweep_file, const struct strv *assignments)
{
    json_t *cases = json_object_get(sweep_file->record, "cases");
    struct strv shown = {0};
    aliases_give(sweep_file->record, assignments, sweep_file->secrets, &shown);
    json_t *params = stored_describe_params(&shown);
    json_t *clear = stored_describe_params(assignments); /* as an older sweep has them */
    size_t index = 0;
    for (; index < json_array_size(cases); index++) {
        const json_t *known = json_object_get(json_array_get(cases, index), "params");
        if (json_equal(known, params) || json_equal(known, clear))
            break;
    }
    char *name = cases_name(&shown);
    char *directory = stored_name_directory(index + 1, name);
    if (index == json_array_size(cases))
        json_array_append_new(cases, json_pack("{s:o, s:s, s:O}", "name", json_text(name),
                                               "directory", directory, "params", params));
    free(directory);
    free(name);
    json_decref(clear);
    json_decref(params);
    strv_free(&shown);
    return json_array_get(cases, index);
}

void sweep_file_note_resumption(const struct sweep_file *sweep_file)
{
    if (!json_is_array(json_object_get(sweep_file->record, "resumed")))
        json_object_set_new(sweep_file->record, "resumed", json_array());
    json_array_append_new(json_object_get(sweep_file->record, "resumed"), describe_now());
}

int sweep_file_refuse_change(const struct sweep_file *sweep_file, const char *what,
                             struct error *err)
{
    return fail(err,
                "the sweep in %s was begun with another job, and their figures must not be mixed: "
                "%s; undo that, or begin a new sweep with --fresh or another --run-dir",
                sweep_file->directory.path, what);
}
