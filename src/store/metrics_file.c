#include "store/metrics_file.h"

#include "base/file.h"

#include <stdlib.h>

enum { LARGEST_FILE = 1 << 20 };

json_t *metrics_file_describe_time(struct time_shares shares)
{
    return json_pack("{s:f, s:f, s:f, s:f}", "queued_s", (double)shares.queued / SECOND,
                     "starting_s", (double)shares.starting / SECOND, "running_s",
                     (double)shares.running / SECOND, "lost_s", (double)shares.lost / SECOND);
}

static millis read_seconds(const json_t *object, const char *key)
{
    double seconds = json_number_value(json_object_get(object, key));
    return seconds > 0 && seconds < (double)LONGEST_DURATION ? (millis)(seconds * SECOND) : 0;
}

struct time_shares metrics_file_read_time(const json_t *object)
{
    return (struct time_shares){read_seconds(object, "queued_s"),
                                read_seconds(object, "starting_s"),
                                read_seconds(object, "running_s"), read_seconds(object, "lost_s")};
}

struct buffer metrics_file_compose(json_t *object, const struct curve *curve,
                                   struct time_shares time_after_fault)
{
    json_t *whole =
        json_pack("{s:i, s:I, s:o, s:o}", "format", JSON_FORMAT, "saved", (json_int_t)clock_wall(),
                  "time_after_fault", metrics_file_describe_time(time_after_fault), "curve",
                  curve ? curve_to_json(curve) : json_null());
    json_object_update(whole, object);
    json_decref(object);
    struct buffer text = {0};
    json_append(&text, whole);
    buffer_add_text(&text, "\n");
    return text;
}

int metrics_file_store(const char *path, struct buffer *contents)
{
    return file_replace(path, contents->data, contents->length);
}

struct metrics_file *metrics_file_load(const char *directory)
{
    char *path = path_join(directory, METRICS_FILE);
    struct buffer text = {0};
    json_t *json = file_read(path, LARGEST_FILE, &text) < 0
                       ? NULL
                       : stored_json_parse(path, buffer_text(&text), &(struct error){0});
    free(path);
    buffer_free(&text);
    if (!json)
        return NULL;
    struct metrics_file *file = mem_array(1, sizeof *file);
    file->json = json;
    file->saved = json_integer_at(json, "saved");
    file->time_after_fault = metrics_file_read_time(json_object_get(json, "time_after_fault"));
    curve_from_json(&file->curve, json_object_get(json, "curve"));
    return file;
}

void metrics_file_destroy(struct metrics_file *file)
{
    if (file)
        json_decref(file->json);
    free(file);
}

json_t *metrics_file_load_state(const char *directory, const struct stored_run *record)
{
    struct metrics_file *file = metrics_file_load(directory);
    const json_t *newer = file ? file->json : record->json;
    json_t *metrics = json_object_get(newer, "metrics");
    json_t *state =
        json_pack("{s:o, s:O?, s:O?, s:O?}", "metrics",
                  metrics ? json_incref(metrics)
                          : json_pack("{s:n, s:n, s:n, s:n}", "step", "loss", "rate", "unit"),
                  "time", json_object_get(newer, "time"), "peak_memory",
                  json_object_get(newer, "peak_memory"), "curve", json_object_get(newer, "curve"));
    metrics_file_destroy(file);
    return state;
}
