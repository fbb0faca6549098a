#include "job/config/bench_keys.h"

#include "base/text.h"

#include <stdlib.h>

/* The quotes of --vary and --case keep a value with a comma whole. */
static void add_value(struct buffer *text, const char *value)
{
    bool is_quoted = strpbrk(value, ",\"[") || !*value;
    buffer_add_text(text, is_quoted ? "\"" : "");
    for (; *value; value++)
        buffer_printf(text, *value == '"' ? "%c\"" : "%c", *value);
    buffer_add_text(text, is_quoted ? "\"" : "");
}

static void add_setting(struct section section, const struct option *option, const char *text,
                        const struct node *place)
{
    char *name = job_config_name_option(option);
    char *copy = str_copy(text);
    section_add(
        section,
        (struct setting){name, copy, option, .replaces = option->kind != OPTION_LIST || !*text},
        place);
    free(copy);
    free(name);
}

/* As in "vary: {nodes: [1, 2]}". */
static int read_varied(struct section section, const struct option *option, const struct node *map)
{
    int result = 0;
    for (size_t i = 0; i < map->count && result == 0; i += 2) {
        struct strv values = {0};
        struct buffer text = {0};
        result = section_read_texts(section, map->items[i + 1], map->items[i]->text, &values);
        buffer_printf(&text, "%s=", map->items[i]->text);
        for (size_t value = 0; value < values.count; value++) {
            buffer_add_text(&text, value ? "," : "");
            add_value(&text, values.items[value]);
        }
        add_setting(section, option, buffer_text(&text), map->items[i]);
        buffer_free(&text);
        strv_free(&values);
    }
    return result;
}

/* As in "case: [{nodes: 1, batch: 32}]". */
static int read_case(struct section section, const struct option *option, const struct node *map)
{
    struct buffer text = {0};
    int result = 0;
    for (size_t i = 0; i < map->count && result == 0; i += 2) {
        result = section_expect(section, map->items[i + 1], NODE_TEXT, map->items[i]->text);
        buffer_printf(&text, "%s%s=", i ? "," : "", map->items[i]->text);
        add_value(&text, result == 0 ? map->items[i + 1]->text : "");
    }
    add_setting(section, option, buffer_text(&text), map);
    buffer_free(&text);
    return result;
}

static int read_value(struct section section, const struct option *option, const struct node *value)
{
    if (value->kind == NODE_MAP && text_equal(option->name, "vary"))
        return read_varied(section, option, value);
    if (value->kind == NODE_MAP && text_equal(option->name, "case"))
        return read_case(section, option, value);
    if (section_expect(section, value, NODE_TEXT, option->name) < 0)
        return -1;
    add_setting(section, option, value->text, value);
    return 0;
}

static int refuse_key(struct section section, const struct node *key)
{
    struct suggestion suggestion = {.typed = key->text};
    for (const struct option *option = options; option->name; option++)
        if (option->is_of_bench)
            suggestion_offer(&suggestion, option->name);
    if (suggestion.best)
        return fail_at(key->origin, section.err, "unknown key '%.80s'; did you mean %s?", key->text,
                       suggestion.best);
    return fail_at(
        key->origin, section.err,
        "unknown key '%.80s'; under bench: go the first options of 'rankrun help bench', "
        "and what to vary under vary:",
        key->text);
}

int bench_keys_read(struct section section, const struct node *key, const struct node *map)
{
    if (section.role)
        return fail_at(key->origin, section.err,
                       "bench holds for the whole job; move it out of the role");
    int result = section_expect(section, map, NODE_MAP, "bench");
    for (size_t i = 0; i < map->count && result == 0; i += 2) {
        const struct option *option = option_find_of_bench(map->items[i]->text);
        const struct node *value = map->items[i + 1];
        if (!option)
            return refuse_key(section, map->items[i]);
        bool is_list = option->kind == OPTION_LIST && value->kind == NODE_LIST;
        for (size_t item = 0; item < (is_list ? value->count : 1) && result == 0; item++)
            result = read_value(section, option, is_list ? value->items[item] : value);
    }
    return result;
}
