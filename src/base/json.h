/* Helpers for jansson, shared by all of rankrun's JSON. */
#pragma once

#include "base/buffer.h"
#include "base/numbers.h"
#include "base/strv.h"

#include <jansson.h>

enum { JSON_FORMAT = 1 };

/* NULL becomes null. JSON cannot hold bytes that are not UTF-8, so they become \xNN. */
json_t *json_text(const char *text);
json_t *json_texts(const struct strv *texts);
/* JSON has neither NaN nor infinity, so those become null, and null becomes NAN. */
json_t *json_figure(double value);
double json_figure_value(const json_t *value);
/* "" where the object has no such text. */
const char *json_text_at(const json_t *object, const char *key);
/* 0 where the object has no such integer. */
json_int_t json_integer_at(const json_t *object, const char *key);
/* Adds the array's texts, and skips its other values. The array may be NULL. */
void json_list_texts(const json_t *array, struct strv *texts);
void json_list_numbers(const json_t *array, struct numbers *numbers);
/* Appends what json_text would give. */
void json_append_text(struct buffer *out, const char *text);
/* Appends the value and releases it. */
void json_append(struct buffer *out, json_t *value);
/* The same for an object, but ends with `"key": ` in place of the closing brace. The caller appends
 * a value that is too large to build as a tree, and then the brace. */
void json_append_open(struct buffer *out, json_t *object, const char *key);
