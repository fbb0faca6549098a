/* A list of owned strings. A zeroed list is empty; once it has had an item, `items` ends with
 * NULL, as execve wants. */
#pragma once

#include "base/mem.h"

#include <stdbool.h>

struct strv {
    char **items;
    size_t count;
};

void strv_add(struct strv *list, const char *text);
void strv_add_owned(struct strv *list, char *text);
void strv_add_all(struct strv *list, const struct strv *more);
/* Adds a NULL-terminated array. */
void strv_add_array(struct strv *list, char *const *more);
/* Adds the pieces of `text` between separators, empty ones too. */
void strv_add_split(struct strv *list, const char *text, char separator);
/* Adds the words of `text`, which white space separates. */
void strv_add_words(struct strv *list, const char *text);
/* Adds packed words, the form in which words travel between processes: each word ends with a zero
 * byte. The last zero byte may be bytes[length]. */
void strv_add_packed(struct strv *list, const char *bytes, size_t length);
#define strv_add_each(list, ...)                                                                   \
    strv_add_array(list, (char *const *)(const char *const[]){__VA_ARGS__, NULL})
#define strv_printf(list, ...) strv_add_owned(list, str_format(__VA_ARGS__))
void strv_remove(struct strv *list, size_t index);
bool strv_contains(const struct strv *list, const char *text);
NEVER_NULL char *strv_join(const struct strv *list, const char *separator);
void strv_free(struct strv *list);
