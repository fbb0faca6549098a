#include "bench/logs/records.h"

#include "base/mem.h"
#include "base/text.h"
#include "bench/logs/scan.h"

#include <jansson.h>
#include <stdio.h>

/* ":::MLLOG {JSON}", and before 1.0 ":::MLL SECONDS KEY: {JSON}" */
static void read_milestone(const char *at, struct mlperf *mlperf)
{
    const char *brace = strchr(at, '{');
    json_t *record = brace ? json_loads(brace, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    const char *key = json_string_value(json_object_get(record, "key"));
    double time = json_number_value(json_object_get(record, "time_ms"));
    if (scan_text(&at, " ") && scan_number(&at, &time)) {
        time *= 1000;
        key = text_starts_with(at, " run_start:") ? "run_start" : NULL;
        key = text_starts_with(at, " run_stop:") ? "run_stop" : key;
    }
    const char *status =
        json_string_value(json_object_get(json_object_get(record, "metadata"), "status"));
    if (text_equal(key, "run_start") && mlperf->start == 0)
        mlperf->start = time;
    if (record && text_equal(key, "run_stop") && mlperf->stop == 0) {
        mlperf->stop = time;
        snprintf(mlperf->status, sizeof mlperf->status, "%s", status ? status : "");
    }
    json_decref(record);
}

bool records_note_mlperf(const struct line *line, struct mlperf *mlperf)
{
    const char *at = strstr(line->text, ":::MLL");
    if (!at)
        return false;
    mlperf->records++;
    if (strstr(at, "run_st"))
        read_milestone(at + strlen(":::MLL"), mlperf);
    return true;
}

static bool is_quote(char character)
{
    return character == '"' || character == '\'';
}

static bool is_of_training(const char *key)
{
    static const char *const others[] = {"eval", "val_",      "val.", "val/", "valid",
                                         "test", "steps_per", "flop", "byte", NULL};
    return !text_holds_any(key, others);
}

/* Only the one pair is read: Python writes NaN and single quotes, which are not JSON. */
static bool read_pair(const struct line *line, const char *within, struct log_sighting *sighting)
{
    const char *start = within;
    const char *end = within + strcspn(within, "\"'");
    while (start > line->text && !is_quote(start[-1]) && end - start < LONGEST_TAG)
        start--;
    if (!*end || end[1] != ':' || start == line->text || start[-1] != *end ||
        end - start > LONGEST_TAG)
        return false;
    memcpy(sighting->tag, start, (size_t)(end - start));
    sighting->tag[end - start] = '\0';
    const char *at = end + 2;
    at += strspn(at, " \"'");
    return scan_number(&at, &sighting->value) && *at && strchr(",} \"'", *at);
}

/* As in "mode": "val". */
static bool names_evaluation(const char *text)
{
    static const char *const modes[] = {"val", "valid", "validation", "eval", "test"};
    for (const char *colon = text; (colon = strchr(colon, ':')); colon++) {
        const char *value = colon + 1 + (colon[1] == ' ');
        for (size_t i = 0; is_quote(*value) && i < COUNT_OF(modes); i++) {
            const char *at = value + 1;
            if (scan_text(&at, modes[i]) && is_quote(*at))
                return true;
        }
    }
    return false;
}

bool records_recognise(const struct line *line, struct log_sighting *sighting)
{
    static const char *const signs[] = {"_per_sec", "throughput", "_ips\"", ".ips\"", "\"ips\""};
    static const char *const shares[] = {"per_gpu", "per_device", "per_rank", NULL};
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        for (const char *at = line->text; (at = strstr(at, signs[i])); at++) {
            if (!read_pair(line, at + 1, sighting) || !is_of_training(sighting->tag))
                continue;
            sighting->format = FORMAT_JSON;
            sighting->is_per_rank = text_holds_any(sighting->tag, shares);
            return !names_evaluation(line->text);
        }
    }
    return false;
}
