#include "job/config/keys.h"

#include "base/env.h"
#include "base/text.h"
#include "job/config/bench_keys.h"
#include "job/config/section.h"
#include "job/config/template.h"

#include <stdlib.h>

enum { MOST_CONDITIONS = 1000, MOST_ROLES = 64 };

static int read_section(struct section section, const struct node *map);

bool keys_take_map(const struct option *option)
{
    return option->kind == OPTION_LIST && strstr(option->value_name, "=");
}

/* As in "env: {A: 1}", and "prepend: {PATH: [a, b]}". */
static int read_pairs(struct section section, struct setting setting, const struct node *map)
{
    for (size_t i = 0; i < map->count; i += 2) {
        const struct node *value = map->items[i + 1];
        bool is_list = value->kind == NODE_LIST && text_equal(setting.name, "prepend");
        /* Each --prepend goes before the earlier ones, so a list is added backwards to keep its
         * order. */
        for (size_t left = is_list ? value->count : 1; left > 0; left--) {
            const struct node *item = is_list ? value->items[left - 1] : value;
            if (section_expect(section, item, NODE_TEXT, map->items[i]->text) < 0)
                return -1;
            setting.text = str_format("%s=%s", map->items[i]->text, item->text);
            section_add(section, setting, item);
            free(setting.text);
        }
    }
    return 0;
}

static int read_items(struct section section, struct setting setting, const struct node *list)
{
    /* Other lists append, so there an empty list adds nothing. */
    if (list->count == 0 &&
        text_is_among(setting.name, (const char *const[]){"hosts", "hostfile", NULL})) {
        setting.text = "";
        setting.replaces = true;
        section_add(section, setting, list);
    }
    for (size_t i = 0; i < list->count; i++, setting.replaces = false) {
        if (list->items[i]->kind != NODE_TEXT)
            return fail_at(list->items[i]->origin, section.err,
                           "each item of %s is one value; put quotes around one that holds ': ' or "
                           "starts with a bracket",
                           setting.name);
        setting.text = list->items[i]->text;
        section_add(section, setting, list->items[i]);
    }
    return 0;
}

static int read_option(struct section section, const struct option *option, const struct node *key,
                       const struct node *value)
{
    if (section.role && job_config_is_run_wide(option))
        return fail_at(key->origin, section.err,
                       "%s holds for the whole job; move it out of the role", key->text);
    if (!section.role && text_equal(option->group, GROUP_ROLES))
        return fail_at(key->origin, section.err, "%s is for a role; move it into one", key->text);
    bool names_site = text_equal(option->name, "site");
    if (names_site && (section.layer == LAYER_SITE || section.guard ||
                       (value->text && template_has_formula(value->text))))
        return fail_at(
            key->origin, section.err,
            "site takes a plain name, at the top of a job file; choose among sites with --site");
    struct setting setting = {.name = key->text, .text = value->text, .option = option};
    if (option->kind == OPTION_LIST && value->kind == NODE_LIST)
        return read_items(section, setting, value);
    if (keys_take_map(option) && value->kind == NODE_MAP)
        return read_pairs(section, setting, value);
    if (section_expect(section, value, NODE_TEXT, key->text) < 0)
        return -1;
    setting.replaces = option->kind != OPTION_LIST || text_equal(value->text, "");
    section_add(section, setting, value);
    return 0;
}

/* The place of the word's formula within a value of several lines, so that an error names the right
 * line. */
static struct origin locate(struct section section, struct origin origin, const char *word)
{
    const char *formula = strstr(word, "${");
    const char *line = section.config->texts[section.layer].data;
    size_t length = formula ? strcspn(formula, "}") + 1 : 0;
    for (unsigned number = 1; formula && line; number++) {
        const char *end = strchrnul(line, '\n');
        const char *found =
            number < origin.line ? NULL : memmem(line, (size_t)(end - line), formula, length);
        if (found)
            return number == origin.line
                       ? origin
                       : (struct origin){origin.file, number, (unsigned)(found - line) + 1};
        line = *end ? end + 1 : NULL;
    }
    return origin;
}

static int read_words(struct section section, const struct node *key, const struct node *value)
{
    struct setting setting = {.name = key->text, .replaces = text_equal(key->text, "command")};
    if (setting.replaces && section.layer == LAYER_SITE)
        return fail_at(key->origin, section.err,
                       "a site profile has no command; give this file with -f, or set a parameter");
    if (value->kind == NODE_LIST)
        return read_items(section, setting, value);
    struct strv words = {0};
    int result = section_expect(section, value, NODE_TEXT, key->text);
    if (result == 0 && !*value->text && !setting.replaces)
        section_add(section, (struct setting){key->text, value->text, .replaces = true}, value);
    if (result == 0 && template_split(value->text, &words, section.err) < 0)
        result = fail_at(value->origin, section.err, "%s", section.err->text);
    for (size_t i = 0; i < words.count && result == 0; i++, setting.replaces = false) {
        setting.text = words.items[i];
        section_add(section, setting,
                    &(struct node){.origin = locate(section, value->origin, setting.text)});
    }
    strv_free(&words);
    return result;
}

static int read_tests(struct section section, const struct node *map, struct condition *condition)
{
    if (section_expect(section, map, NODE_MAP, "if") < 0)
        return -1;
    condition->tests = mem_array(map->count / 2, sizeof *condition->tests);
    for (size_t i = 0; i < map->count; i += 2) {
        struct test *test = &condition->tests[condition->count++];
        *test = (struct test){str_copy(map->items[i]->text), {0}, map->items[i]->origin};
        if (section_read_texts(section, map->items[i + 1], test->name, &test->values) < 0)
            return -1;
    }
    return 0;
}

static int read_when_item(struct section section, const struct node *map)
{
    struct job_config *config = section.config;
    const struct node *tests = map->kind == NODE_MAP ? section_find(map, "if") : NULL;
    if (!tests)
        return fail_at(map->origin, section.err,
                       "each item of when starts with its condition, as in '- if: {dtype: fp16}'");
    if (config->condition_count == MOST_CONDITIONS)
        return fail_at(map->origin, section.err, "a job may have at most %d conditions",
                       MOST_CONDITIONS);
    config->conditions =
        mem_grow(config->conditions, config->condition_count, sizeof *config->conditions);
    struct condition *condition = &config->conditions[config->condition_count++];
    *condition =
        (struct condition){.guard = section.guard, .role = section.role, .origin = tests->origin};
    section.guard = config->condition_count;
    section.is_when_item = true;
    return read_tests(section, tests, condition) < 0 ? -1 : read_section(section, map);
}

static int read_when(struct section section, const struct node *list)
{
    int result = section_expect(section, list, NODE_LIST, "when");
    for (size_t i = 0; i < list->count && result == 0; i++)
        result = read_when_item(section, list->items[i]);
    return result;
}

static int read_role(struct section section, const struct node *key, const struct node *map)
{
    struct job_config *config = section.config;
    if (!section_is_name(key->text, "_-") || config->roles.count == MOST_ROLES)
        return fail_at(
            key->origin, section.err,
            "a role's name has only letters, digits, _ and -, and a job at most %d roles",
            MOST_ROLES);
    size_t index = 0;
    while (index < config->roles.count && !text_equal(config->roles.items[index], key->text))
        index++;
    if (index == config->roles.count)
        strv_add(&config->roles, key->text);
    section.role = config->roles.items[index];
    section.is_when_item = false;
    if (section.layer == LAYER_JOB) {
        config->declarations =
            mem_grow(config->declarations, config->declaration_count, sizeof *config->declarations);
        config->declarations[config->declaration_count++] =
            (struct declaration){section.role, section.guard};
    }
    return section_expect(section, map, NODE_MAP, key->text) < 0 ? -1 : read_section(section, map);
}

static int read_roles(struct section section, const struct node *key, const struct node *map)
{
    if (section.role)
        return fail_at(key->origin, section.err,
                       "a role has no roles of its own; move them up beside it");
    int result = section_expect(section, map, NODE_MAP, "roles");
    for (size_t i = 0; i < map->count && result == 0; i += 2)
        result = read_role(section, map->items[i], map->items[i + 1]);
    return result;
}

static int refuse_key(struct section section, const struct node *key)
{
    static const char *const others[] = {"command", "args",        "params", "when",
                                         "roles",   "description", "bench"};
    struct suggestion suggestion = {.typed = key->text};
    const struct option *respelt = job_config_find_option(key->text);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        suggestion_offer(&suggestion, others[i]);
    for (const struct option *option = options; option->name; option++)
        if (job_config_find_option(option->name))
            suggestion_offer(&suggestion, option->name);
    if (job_config_find_parameter(section.config, key->text))
        return fail_at(key->origin, section.err,
                       "%s is a parameter; put it under params:", key->text);
    if (option_find_of_bench(key->text))
        return fail_at(key->origin, section.err,
                       "%s is no key here; put it under bench:, or under params: if it is your own",
                       key->text);
    if (respelt || suggestion.best)
        return fail_at(key->origin, section.err, "unknown key '%.80s'; did you mean %s?", key->text,
                       respelt ? respelt->name : suggestion.best);
    return fail_at(
        key->origin, section.err,
        "unknown key '%.80s'; the keys are the options of 'rankrun help all', and your own "
        "values go under params:",
        key->text);
}

static int read_key(struct section section, const struct node *key, const struct node *value)
{
    const struct option *option = job_config_find_option(key->text);
    if (option && text_equal(option->name, key->text))
        return read_option(section, option, key, value);
    if (text_equal(key->text, "command") || text_equal(key->text, "args"))
        return read_words(section, key, value);
    if (text_equal(key->text, "when"))
        return read_when(section, value);
    if (text_equal(key->text, "roles"))
        return read_roles(section, key, value);
    if (text_equal(key->text, "bench"))
        return bench_keys_read(section, key, value);
    if (text_equal(key->text, "description")) {
        if (section.layer == LAYER_JOB && !section.role && !section.guard && value->text)
            str_replace(&section.config->description, text_trimmed(value->text));
        return section_expect(section, value, NODE_TEXT, key->text);
    }
    return text_equal(key->text, "params") || (section.is_when_item && text_equal(key->text, "if"))
               ? 0
               : refuse_key(section, key);
}

/* Parameters come first, wherever they stand, so that a "when" finds them declared. */
static int read_section(struct section section, const struct node *map)
{
    const struct node *parameters = section_find(map, "params");
    int result = parameters ? section_read_parameters(section, parameters) : 0;
    for (size_t i = 0; i < map->count && result == 0; i += 2)
        result = read_key(section, map->items[i], map->items[i + 1]);
    return result;
}

int keys_read(struct job_config *config, enum layer layer, struct error *err)
{
    struct section section = {.config = config, .layer = layer, .err = err};
    struct tree tree;
    buffer_text(&config->texts[layer]);
    int result = tree_parse(&tree, config->files[layer], &config->texts[layer], err);
    if (result == 0 && tree.root && section_expect(section, tree.root, NODE_MAP, "the file") == 0)
        result = read_section(section, tree.root);
    else if (result == 0 && tree.root)
        result = -1;
    else if (result == 0 && config->texts[layer].length == 0) /* as a full disk leaves it */
        result = fail(err, "%s is empty; restore it, or leave it out", config->files[layer]);
    tree_free(&tree);
    return result;
}
