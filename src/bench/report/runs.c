#include "bench/report/runs.h"

#include "base/env.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "bench/aliases.h"
#include "bench/logs/measure.h"
#include "bench/report/families.h"
#include "job/bounds.h"
#include "job/secrets.h"
#include "store/run_dir.h"

#include <stdlib.h>

static char *explain_failure(const struct stored_run *record)
{
    if (record->status == STORED_QUEUED)
        return str_copy("it is queued");
    if (record->status == STORED_RUNNING)
        return str_copy("it is still running, or its rankrun was killed");
    if (record->status == STORED_STOPPED)
        return str_copy("it was stopped");
    if (record->status == STORED_SUCCEEDED && record->largest_world_size)
        return str_copy("its size changed while it ran");
    return record->status == STORED_SUCCEEDED
               ? NULL
               : str_copy(*record->cause ? record->cause : "it failed");
}

static char *find_host(const struct stored_run *record, const char *role, uint32_t number)
{
    for (const struct stored_rank *rank = record->ranks; rank < record->ranks + record->rank_count;
         rank++)
        if (rank->number == number && *rank->host && text_equal(rank->role, role ? role : ""))
            return str_copy(rank->host);
    return NULL;
}

static double find_batch(const struct measuring *measuring, const json_t *plan)
{
    const json_t *settings = json_object_get(plan, "settings");
    const char *batch = measuring->batch ? measuring->batch : "";
    for (size_t i = 0; i < json_array_size(settings); i++)
        if (text_equal(json_text_at(json_array_get(settings, i), "name"), measuring->batch))
            batch = json_text_at(json_array_get(settings, i), "value");
    return strtod(batch, NULL);
}

static int measure_role(const char *directory, const json_t *plan, const char *role,
                        const struct measuring *measuring, struct metric *metric, struct error *err)
{
    struct extent extent = stored_extent(plan, role);
    char *place = role ? str_format("%s/" RUN_DIR_ROLES "/%s", directory, path_last_name(role))
                       : str_copy(directory);
    int result = measure_ranks(
        place, measuring,
        (struct run_info){extent.ranks, report_data_size(extent), find_batch(measuring, plan)},
        metric, err);
    free(place);
    return result;
}

/* Of several roles, the first that prints a figure is measured. */
int runs_measure(const char *directory, const struct stored_run *record,
                 const struct measuring *measuring, struct report_data_case *owner,
                 struct error *err)
{
    const json_t *plan = record->plan;
    const json_t *roles = json_object_get(plan, "roles");
    struct metric metric = metric_lacking(explain_failure(record));
    size_t tries = metric.problem ? 0 : max_size(json_array_size(roles), 1);
    const char *role = NULL;
    for (size_t i = 0; i < tries && !metric.reader; i++) {
        metric_free(&metric);
        role = json_string_value(json_object_get(json_array_get(roles, i), "name"));
        if (measure_role(directory, plan, role, measuring, &metric, err) < 0)
            return -1;
    }
    struct measured_run *run = report_data_add_run(owner, directory, metric);
    run->has_restarted = record->attempts > 1;
    if (metric.straggler.rank != NO_RANK)
        run->lagging_host = find_host(record, role, metric.straggler.rank);
    if (metric.reader || !owner->extent.ranks)
        owner->extent = stored_extent(plan, metric.reader ? role : NULL);
    return 0;
}

int runs_add_run(struct report_data *data, size_t first, const char *directory, const char *name,
                 const struct measuring *measuring, struct error *err)
{
    struct stored_run *record = stored_run_load(directory, true, err);
    if (!record)
        return -1;
    const json_t *plan = record->plan;
    struct extent extent = stored_extent(plan, NULL);
    char *family = families_of_run(record);
    struct report_data_case *owner = data->cases + first;
    while (
        owner < data->cases + data->count &&
        !(text_equal(owner->family, family) && memcmp(&owner->extent, &extent, sizeof extent) == 0))
        owner++;
    if (owner == data->cases + data->count)
        owner =
            report_data_add_case(data, str_copy(name), str_copy(family), families_name_run(plan));
    int result = runs_measure(directory, record, measuring, owner, err);
    owner->extent = extent;
    free(family);
    stored_run_destroy(record);
    return result;
}

/* A run that was interrupted has not failed: the sweep will make it again. */
static int add_repeat(const char *directory, const struct measuring *measuring,
                      struct report_data_case *owner, struct error *err)
{
    bool exists = stored_exists(directory, RUN_FILE);
    struct stored_run *record = exists ? stored_run_load(directory, true, err) : NULL;
    int result = 0;
    if (exists && !record)
        report_data_add_run(owner, directory, metric_lacking(str_copy(err->text)));
    else if (record && (record->status == STORED_SUCCEEDED || record->status == STORED_FAILED))
        result = runs_measure(directory, record, measuring, owner, err);
    else
        owner->pending++;
    stored_run_destroy(record);
    return result;
}

static uint32_t read_count(const json_t *object, const char *key, size_t most)
{
    return (uint32_t)min_size((size_t)json_integer_at(object, key), most);
}

/* An older sweep holds its secrets in clear, also in the names of its directories. */
static void mask_case(json_t *sweep, size_t index, const char *prefix, const struct strv *secrets,
                      struct report_data_case *owner)
{
    const json_t *entry = json_array_get(json_object_get(sweep, "cases"), index);
    struct strv stored = {0};
    stored_read_params(entry, &stored);
    aliases_give(sweep, &stored, secrets, &owner->params);
    char *clear = strv_join(&stored, ",");
    char *name = strv_join(&owner->params, ",");
    char *directory = stored_name_directory(index + 1, name);
    const char *old = path_last_name(json_text_at(entry, "directory"));
    bool has_secret = !text_equal(clear, name);
    owner->name = str_format("%s%s", prefix, has_secret ? name : json_text_at(entry, "name"));
    for (struct measured_run *run = owner->runs; run < owner->runs + owner->run_count; run++) {
        char **texts[] = {&run->path, &run->metric.problem};
        for (size_t i = 0; i < COUNT_OF(texts) && *texts[i]; i++) {
            const char *at = has_secret ? strstr(*texts[i], old) : NULL;
            if (at)
                str_replace(texts[i], str_format("%.*s%s%s", (int)(at - *texts[i]), *texts[i],
                                                 directory, at + strlen(old)));
            secrets_mask_prose(texts[i], secrets);
        }
    }
    free(directory);
    free(name);
    free(clear);
    strv_free(&stored);
}

static void mask_sweep(json_t *sweep, const char *prefix, struct report_data_case *cases,
                       size_t count)
{
    struct strv secrets = {0};
    for (size_t i = 0; i < count; i++) {
        struct strv stored = {0};
        stored_read_params(json_array_get(json_object_get(sweep, "cases"), i), &stored);
        aliases_collect(&stored, &secrets);
        strv_free(&stored);
    }
    for (size_t i = 0; i < count; i++)
        mask_case(sweep, i, prefix, &secrets, &cases[i]);
    char *command = aliases_mask_command(json_text_at(sweep, "command"));
    secrets_mask_values(&command, &secrets);
    json_object_set_new(sweep, "command", json_text(command));
    free(command);
    strv_free(&secrets);
}

/* mask_case names the case later. An older sweep has no key "resumed", so only a run that was set
 * aside shows a resumption. */
static int add_sweeps_case(struct report_data *data, const char *directory, json_t *entry,
                           const struct measuring *measuring, struct error *err)
{
    struct report_data_case *owner = report_data_add_case(data, NULL, NULL, NULL);
    owner->extent = (struct extent){read_count(entry, "nodes", MAX_HOSTS),
                                    read_count(entry, "ranks", MAX_RANKS),
                                    read_count(entry, "devices", UINT32_MAX)};
    int result = 0;
    for (size_t repeat = 1; repeat <= read_count(entry, "repeats", MAX_REPEATS) && result == 0;
         repeat++) {
        char *place = stored_run_directory(directory, entry, repeat);
        char *aside = str_format("%s.unfinished-1", place);
        owner->is_resumed = owner->is_resumed || (path_exists(aside) && path_exists(place));
        result = add_repeat(place, measuring, owner, err);
        free(aside);
        free(place);
    }
    return result;
}

int runs_add_sweep(struct report_data *data, const char *directory, const char *prefix,
                   const struct measuring *measuring, struct error *err)
{
    json_t *sweep = stored_load(directory, SWEEP_FILE, err);
    if (!sweep)
        return -1;
    struct measuring merged =
        stored_merge_measuring(measuring, json_object_get(sweep, "measuring"));
    const json_t *cases = json_object_get(sweep, "cases");
    size_t first = data->count;
    int result = 0;
    for (size_t i = 0; i < json_array_size(cases) && result == 0; i++)
        result = add_sweeps_case(data, directory, json_array_get(cases, i), &merged, err);
    bool is_resumed = json_array_size(json_object_get(sweep, "resumed")) > 0;
    for (size_t i = first; i < data->count; i++)
        is_resumed = is_resumed || data->cases[i].is_resumed;
    for (size_t i = first; i < data->count; i++)
        data->cases[i].is_resumed = is_resumed;
    mask_sweep(sweep, prefix, data->cases + first, data->count - first);
    families_of_sweep(data->cases + first, data->count - first, prefix);
    data->sweeps = data->sweeps ? data->sweeps : json_array();
    json_object_set_new(sweep, "path", json_text(directory));
    json_array_append_new(data->sweeps, sweep);
    return result;
}
