#include "job/config/section.h"

#include "base/text.h"

#include <ctype.h>

int section_expect(struct section section, const struct node *node, unsigned kind, const char *name)
{
    static const char *const kinds[] = {"one value", "a list", "a map of KEY: VALUE"};
    if (node->kind == kind || text_equal(node->text, ""))
        return 0;
    return fail_at(node->origin, section.err,
                   "%.80s takes %s, and this is %s; check the indentation, the space after a "
                   "colon, and quotes",
                   name, kinds[kind], kinds[node->kind]);
}

int section_read_texts(struct section section, const struct node *node, const char *name,
                       struct strv *texts)
{
    for (size_t i = 0; i < (node->kind == NODE_LIST ? node->count : 1); i++) {
        const struct node *item = node->kind == NODE_LIST ? node->items[i] : node;
        if (section_expect(section, item, NODE_TEXT, name) < 0)
            return -1;
        strv_add(texts, item->text);
    }
    return 0;
}

const struct node *section_find(const struct node *map, const char *key)
{
    for (size_t i = 0; i < map->count; i += 2)
        if (text_equal(map->items[i]->text, key))
            return map->items[i + 1];
    return NULL;
}

bool section_is_name(const char *text, const char *symbols)
{
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr(symbols, *at))
            return false;
    return isalpha((unsigned char)*text);
}

void section_add(struct section section, struct setting setting, const struct node *value)
{
    setting.layer = section.layer;
    setting.role = section.role;
    setting.guard = section.guard;
    setting.origin = value->origin;
    job_config_add(section.config, setting);
}

static int check_name(struct section section, const struct node *key)
{
    bool is_reserved = job_config_is_reserved_name(key->text);
    if (is_reserved && job_config_find_option(key->text))
        return fail_at(key->origin, section.err,
                       "%s is an option, which ${...} and --set know already; make it a key "
                       "outside params:, or choose another name",
                       key->text);
    if (!section_is_name(key->text, "_"))
        return fail_at(key->origin, section.err,
                       "'%.80s' cannot name a parameter; start with a letter, and use only "
                       "letters, digits and _",
                       key->text);
    if (is_reserved)
        return fail_at(key->origin, section.err, "%s has a meaning of its own; choose another name",
                       key->text);
    if (section.is_when_item && section.layer == LAYER_JOB &&
        !job_config_find_parameter(section.config, key->text)) {
        job_config_refuse_name(section.config, NAMES_OF_PARAMETERS, key->text, section.err);
        return fail_at(key->origin, section.err, "%s", section.err->text);
    }
    return 0;
}

static int read_attribute(struct section section, struct parameter *parameter,
                          const struct node *key, const struct node *value)
{
    static const char *const attributes[] = {"default", "choices", "required", "help", NULL};
    if (!text_is_among(key->text, attributes))
        return fail_at(key->origin, section.err,
                       "unknown key '%.80s'; a parameter has default, choices, required and help",
                       key->text);
    if (text_equal(key->text, "choices"))
        return section_read_texts(section, value, "choices", &parameter->choices);
    if (section_expect(section, value, NODE_TEXT, key->text) < 0)
        return -1;
    if (text_equal(key->text, "help"))
        parameter->help = text_trimmed(value->text);
    else if (text_equal(key->text, "required") &&
             !text_to_truth(value->text, &parameter->is_required))
        return fail_at(value->origin, section.err, "required takes true or false");
    return 0;
}

static int declare(struct section section, const struct node *key, const struct node *value)
{
    struct job_config *config = section.config;
    if (value->kind == NODE_TEXT && job_config_find_parameter(config, key->text))
        return 0;
    if (value->kind == NODE_MAP && section.guard)
        return fail_at(value->origin, section.err,
                       "under when, a parameter takes only a value; declare the rest at the top");
    config->parameters =
        mem_grow(config->parameters, config->parameter_count, sizeof *config->parameters);
    struct parameter *parameter = &config->parameters[config->parameter_count++];
    *parameter = (struct parameter){
        .name = str_copy(key->text), .role = section.role, .origin = key->origin};
    for (size_t i = 0; i < value->count; i += 2)
        if (read_attribute(section, parameter, value->items[i], value->items[i + 1]) < 0)
            return -1;
    return 0;
}

int section_read_parameters(struct section section, const struct node *map)
{
    if (section_expect(section, map, NODE_MAP, "params") < 0)
        return -1;
    for (size_t i = 0; i < map->count; i += 2) {
        const struct node *key = map->items[i];
        const struct node *value = map->items[i + 1];
        if (check_name(section, key) < 0 ||
            (value->kind == NODE_LIST &&
             section_expect(section, value, NODE_TEXT, key->text) < 0) ||
            declare(section, key, value) < 0)
            return -1;
        value = value->kind == NODE_MAP ? section_find(value, "default") : value;
        if (value)
            section_add(
                section,
                (struct setting){
                    .name = key->text, .text = value->text, .is_parameter = true, .replaces = true},
                value);
    }
    return 0;
}
