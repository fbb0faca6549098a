#include "bench/sweep/ledger.h"

#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "bench/sweep/cases.h"
#include "bench/sweep/fingerprint.h"
#include "control/mission.h"
#include "job/recipe/view.h"
#include "job/secrets.h"
#include "record/json.h"
#include "record/run_dir.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { LONGEST_SLUG = 80 };

static bool is_finished(const char *directory)
{
    json_t *record = stored_load(directory, SWEEP_FILE, &(struct error){""});
    bool is = json_is_true(json_object_get(record, "finished"));
    json_decref(record);
    return is;
}

/* A command's sweeps are numbered, and only its latest may be resumed. */
static char *choose_name(const struct job *sweep)
{
    char *digest = fingerprint_command(sweep);
    char *latest = NULL;
    char *name = NULL;
    bool can_resume = false;
    for (unsigned number = 1;; number++) {
        name = str_format("sweep-%s-%u", digest, number);
        char *place = run_dir_usual_place(name);
        bool exists = place && path_exists(place);
        can_resume = exists ? !sweep->fresh && !is_finished(place) : can_resume;
        free(place);
        if (!exists)
            break;
        str_replace(&latest, name);
    }
    free(digest);
    free(can_resume ? name : latest);
    return can_resume ? latest : name;
}

static json_t *describe_command(const struct strv *words)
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
        secrets_mask_assignments(&word);
        str_replace(&masked.items[i], buffer_take(&word));
    }
    char *line = text_command_line(&masked);
    json_t *text = json_text(line);
    free(line);
    strv_free(&masked);
    return text;
}

static json_t *begin_record(const struct strv *words)
{
    char stamp[32] = "";
    struct tm utc;
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&(time_t){time(NULL)}, &utc));
    char *here = get_current_dir_name();
    json_t *record =
        json_pack("{s:i, s:s, s:s, s:o, s:o, s:b, s:[], s:[]}", "format", JSON_FORMAT, "version",
                  RANKRUN_VERSION, "started", stamp, "command", describe_command(words),
                  "directory", json_text(here), "finished", false, "hosts", "cases");
    free(here);
    return record;
}

int ledger_open(struct ledger *ledger, const struct job *sweep, const struct strv *words,
                struct error *err)
{
    *ledger = (struct ledger){0};
    char *name = sweep->run_dir ? NULL : choose_name(sweep);
    int result = run_dir_open(&ledger->directory, sweep->run_dir, name, err);
    free(name);
    if (result < 0)
        return fail(err, "%s; give --run-dir another", err->text);
    const char *path = ledger->directory.path;
    ledger->is_resumed = stored_exists(path, SWEEP_FILE);
    if (ledger->is_resumed && sweep->fresh && !getenv(SUBMITTED_VARIABLE))
        return fail(err, "%s holds a sweep, which --fresh does not delete; give --run-dir another",
                    path);
    ledger->record = ledger->is_resumed ? stored_load(path, SWEEP_FILE, err) : begin_record(words);
    if (ledger->record && !(json_is_array(json_object_get(ledger->record, "cases")) &&
                            json_is_array(json_object_get(ledger->record, "hosts"))))
        return fail(err,
                    "%s/" SWEEP_FILE
                    " lacks its cases or hosts; restore it, or give --run-dir another",
                    path);
    return ledger->record ? 0 : -1;
}

void ledger_close(struct ledger *ledger)
{
    if (ledger->directory.path)
        rmdir(ledger->directory.path); /* only if nothing came of it */
    run_dir_close(&ledger->directory);
    json_decref(ledger->record);
    ledger->record = NULL;
}

/* They may hold secrets, which the rest of a sweep does not. */
static void keep_files(const char *directory, const struct recipe *recipe)
{
    static const char *const names[] = {[LAYER_SITE] = "site.yaml", [LAYER_JOB] = "job.yaml"};
    mode_t mask = umask(S_IRWXG | S_IRWXO);
    for (size_t layer = 0; layer < LAYER_FLAGS; layer++) {
        char *path = path_join(directory, names[layer]);
        if (recipe->files[layer] && !path_exists(path))
            file_replace(path, recipe->texts[layer].data, recipe->texts[layer].length);
        free(path);
    }
    umask(mask);
}

int ledger_save(const struct ledger *ledger, const struct job *sweep, struct error *err)
{
    struct measuring measuring =
        stored_merge_measuring(&sweep->measuring, json_object_get(ledger->record, "measuring"));
    json_object_set_new(ledger->record, "measuring", stored_describe_measuring(&measuring));
    keep_files(ledger->directory.path, sweep->view->recipe);
    return stored_save(ledger->directory.path, SWEEP_FILE, ledger->record, err);
}

static json_t *name_directory(size_t number, const char *name)
{
    char *slug = str_format("%02zu-%.*s", number, LONGEST_SLUG, name);
    for (char *at = slug; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("-.", *at))
            *at = *at == '=' ? '-' : '_';
    json_t *text = json_string(slug);
    free(slug);
    return text;
}

json_t *ledger_case(struct ledger *ledger, const struct strv *assignments)
{
    json_t *cases = json_object_get(ledger->record, "cases");
    json_t *params = stored_describe_params(assignments);
    size_t index = 0;
    while (index < json_array_size(cases) &&
           !json_equal(json_object_get(json_array_get(cases, index), "params"), params))
        index++;
    char *name = cases_name(assignments);
    if (index == json_array_size(cases))
        json_array_append_new(cases,
                              json_pack("{s:o, s:o, s:O}", "name", json_text(name), "directory",
                                        name_directory(index + 1, name), "params", params));
    free(name);
    json_decref(params);
    return json_array_get(cases, index);
}

int ledger_refuse_change(const struct ledger *ledger, const char *what, struct error *err)
{
    return fail(err,
                "the sweep in %s was begun with another job, and their figures must not be mixed: "
                "%s; undo that, or begin a new sweep with --fresh or another --run-dir",
                ledger->directory.path, what);
}
