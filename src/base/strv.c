#include "base/strv.h"

#include "base/buffer.h"

#include <stdlib.h>

void strv_add_owned(struct strv *list, char *text)
{
    list->items = mem_grow(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count++] = text;
}

void strv_add(struct strv *list, const char *text)
{
    strv_add_owned(list, str_copy(text));
}

void strv_add_all(struct strv *list, const struct strv *more)
{
    for (size_t i = 0; i < more->count; i++)
        strv_add(list, more->items[i]);
}

void strv_add_array(struct strv *list, char *const *more)
{
    for (; *more; more++)
        strv_add(list, *more);
}

void strv_add_split(struct strv *list, const char *text, char separator)
{
    for (;;) {
        const char *end = strchrnul(text, separator);
        strv_add_owned(list, str_slice(text, (size_t)(end - text)));
        if (!*end)
            return;
        text = end + 1;
    }
}

void strv_add_words(struct strv *list, const char *text)
{
    static const char space[] = " \t\r\n";
    for (size_t length = 0; *(text += strspn(text, space)); text += length) {
        length = strcspn(text, space);
        strv_add_owned(list, str_slice(text, length));
    }
}

void strv_add_packed(struct strv *list, const char *bytes, size_t length)
{
    for (size_t at = 0; at < length; at += strlen(bytes + at) + 1)
        strv_add(list, bytes + at);
}

void strv_remove(struct strv *list, size_t index)
{
    free(list->items[index]);
    memmove(list->items + index, list->items + index + 1, (list->count - index) * sizeof(char *));
    list->count--;
}

bool strv_contains(const struct strv *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], text) == 0)
            return true;
    return false;
}

char *strv_join(const struct strv *list, const char *separator)
{
    struct buffer joined = {0};
    for (size_t i = 0; i < list->count; i++) {
        buffer_add_text(&joined, i ? separator : "");
        buffer_add_text(&joined, list->items[i]);
    }
    return buffer_take(&joined);
}

void strv_free(struct strv *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strv){0};
}
