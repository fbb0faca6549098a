#include "base/json.h"

#include "base/text.h"

#include <math.h>

json_t *json_text(const char *text)
{
    json_t *value = text ? json_string(text) : json_null();
    if (value || !text)
        return value;
    struct buffer escaped = {0};
    text_add_utf8(&escaped, text);
    value = json_string(buffer_text(&escaped));
    buffer_free(&escaped);
    return value;
}

json_t *json_texts(const struct strv *texts)
{
    json_t *array = json_array();
    for (size_t i = 0; i < texts->count; i++)
        json_array_append_new(array, json_text(texts->items[i]));
    return array;
}

static int append_piece(const char *bytes, size_t length, void *out)
{
    buffer_add(out, bytes, length);
    return 0;
}

void json_append(struct buffer *out, json_t *value)
{
    json_dump_callback(value, append_piece, out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    json_decref(value);
}

void json_append_text(struct buffer *out, const char *text)
{
    const char *end = text;
    while (end && *end >= ' ' && *end <= '~' && *end != '"' && *end != '\\')
        end++;
    if (!end || *end) {
        json_append(out, json_text(text));
        return;
    }
    buffer_add_text(out, "\"");
    buffer_add(out, text, (size_t)(end - text));
    buffer_add_text(out, "\"");
}

void json_append_open(struct buffer *out, json_t *object, const char *key)
{
    json_append(out, object);
    out->length--;
    buffer_printf(out, ", \"%s\": ", key);
}

const char *json_text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

json_int_t json_integer_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

void json_list_texts(const json_t *array, struct strv *texts)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_is_string(json_array_get(array, i)))
            strv_add(texts, json_string_value(json_array_get(array, i)));
}

void json_list_numbers(const json_t *array, struct numbers *numbers)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        numbers_add(numbers, (uint32_t)json_integer_value(json_array_get(array, i)));
}

json_t *json_figure(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

double json_figure_value(const json_t *value)
{
    return json_is_number(value) ? json_number_value(value) : NAN;
}
