#include "metrics/records.h"

#include "base/mem.h"
#include "base/text.h"
#include "metrics/numerals.h"
#include "metrics/scan.h"

#include <jansson.h>
#include <math.h>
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

/* Only the one pair is read: Python writes NaN and single quotes, which are not JSON. */
static bool read_pair(const struct line *line, const char *within, struct parsed_line *parsed)
{
    const char *start = within;
    const char *end = within + strcspn(within, "\"'");
    while (start > line->text && !is_quote(start[-1]) && end - start < LONGEST_TAG)
        start--;
    if (!*end || end[1] != ':' || start == line->text || start[-1] != *end ||
        end - start > LONGEST_TAG)
        return false;
    memcpy(parsed->tag, start, (size_t)(end - start));
    parsed->tag[end - start] = '\0';
    const char *at = end + 2;
    at += strspn(at, " ");
    if (is_quote(*at)) {
        const char *unit = numeral_end(++at, true);
        size_t length = unit > at && *unit == ' ' && numeral_multiplier(unit + 1) == 1
                            ? (size_t)(unit - at)
                            : strcspn(at, "\"'");
        parsed->value = numeral_read(at, length).value;
        return !isnan(parsed->value) || strncasecmp(at, "nan", strlen("nan")) == 0;
    }
    return scan_number(&at, &parsed->value) && *at && strchr(",} ", *at) &&
           !(*at == ',' && scan_is_digit(at[1]));
}

/* As in "mode": "val", or "Validation: {", or a line whose only loss is the evaluation's. */
static bool is_of_evaluation(const char *text, const char *key)
{
    if (strstr(key, "train"))
        return false;
    if (activity_names_evaluation(text, strcspn(text, "{")))
        return true;
    for (const char *colon = text; (colon = strchr(colon, ':')); colon++) {
        const char *value = colon + 1 + (colon[1] == ' ');
        size_t length = is_quote(*value) ? strspn(value + 1, "abcdefghijklmnopqrstuvwxyzEPTV") : 0;
        if (length && is_quote(value[1 + length]) && activity_names_evaluation(value + 1, length))
            return true;
    }
    bool has_loss = false;
    for (const char *loss = text; (loss = strstr(loss, "loss")); loss++) {
        const char *start = loss;
        while (start > text && !is_quote(start[-1]))
            start--;
        if (!activity_names_evaluation(start, (size_t)(loss - start)))
            return false;
        has_loss = true;
    }
    return has_loss;
}

/* The Hugging Face Trainer's rates are averages since the start. Only its last record has
 * train_samples_per_second. */
static enum format_id classify(const char *text, const char *key)
{
    static const char *const averages[] = {"running", "cumul",   "overall", "so_far",
                                           "avg",     "average", NULL};
    if (text_starts_with(key, "train_") && strstr(text, "train_runtime"))
        return text_equal(key, "train_samples_per_second") ? FORMAT_JSON_TOTAL
                                                           : FORMAT_JSON_AVERAGE;
    return text_holds_any(key, averages) ? FORMAT_JSON_AVERAGE : FORMAT_JSON;
}

bool records_recognise(const struct line *line, struct parsed_line *parsed)
{
    static const char *const signs[] = {"_per_sec", "throughput", "_ips\"", ".ips\"", "\"ips\""};
    static const char *const shares[] = {"gpu",      "device",     "per_rank",
                                         "per_chip", "per_worker", NULL};
    enum format_id best = FORMAT_COUNT;
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        for (const char *at = line->text; (at = strstr(at, signs[i])); at++) {
            struct parsed_line pair = {.step = NO_STEP};
            if (!read_pair(line, at + 1, &pair) || strstr(pair.tag, "steps_per") ||
                activity_of_key_is_other(pair.tag))
                continue;
            pair.format = classify(line->text, pair.tag);
            pair.is_per_rank = text_holds_any(pair.tag, shares);
            if (pair.format < best && !is_of_evaluation(line->text, pair.tag)) {
                *parsed = pair;
                best = pair.format;
            }
        }
    }
    return best != FORMAT_COUNT;
}
