/* rankrun schema */
#include "base/text.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "job/config/keys.h"

#include <jansson.h>
#include <stdlib.h>

static json_t *reference(const char *name)
{
    return json_pack("{s:o}", "$ref", json_sprintf("#/definitions/%s", name));
}

static json_t *describe(json_t *schema, const char *description)
{
    return json_pack("{s:s, s:o}", "description", description, "anyOf",
                     json_is_array(schema) ? schema : json_pack("[o]", schema));
}

static json_t *map_of(json_t *values)
{
    return json_pack("{s:[s, s], s:o}", "type", "object", "null", "additionalProperties", values);
}

static json_t *list_choices(const struct option *option)
{
    struct strv words = {0};
    json_t *choices = json_array();
    strv_add_split(&words, option->value_name, '|');
    for (size_t i = 0; i < words.count; i++)
        json_array_append_new(choices, json_string(words.items[i]));
    strv_free(&words);
    return choices;
}

static json_t *list_forms(const struct option *option)
{
    switch (option->kind) {
    case OPTION_FLAG:
        return json_pack("[{s:s}, o]", "type", "boolean", reference("formula"));
    case OPTION_COUNT:
        return json_pack("[{s:s, s:i, s:i}, o, o*]", "type", "integer", "minimum",
                         !option->may_be_zero, "maximum", (int)option->most, reference("formula"),
                         option->fewest_offset ? json_pack("{s:s, s:s}", "type", "string",
                                                           "pattern", "^[0-9]+:[0-9]+$")
                                               : NULL);
    case OPTION_CHOICE:
        return json_pack("[{s:o}, o]", "enum", list_choices(option), reference("formula"));
    case OPTION_LIST:
        return json_pack("[o, o*]", reference("values"),
                         keys_take_map(option) ? map_of(reference("values")) : NULL);
    default:
        return reference("value");
    }
}

static json_t *describe_parameter(void)
{
    return json_pack("{s:[o, {s:s, s:b, s:{s:o, s:o, s:{s:s}, s:o}}]}", "anyOf", reference("value"),
                     "type", "object", "additionalProperties", false, "properties", "default",
                     reference("value"), "choices", reference("values"), "required", "type",
                     "boolean", "help", reference("value"));
}

static json_t *describe_bench(void)
{
    json_t *keys = json_object();
    for (const struct option *option = options; option->name; option++) {
        if (!option->is_of_bench)
            continue;
        json_t *forms = list_forms(option);
        if (text_equal(option->name, "case"))
            json_array_append_new(forms, json_pack("{s:s, s:o}", "type", "array", "items",
                                                   map_of(reference("value"))));
        json_object_set_new(keys, option->name, describe(forms, option->help));
    }
    return json_pack("{s:[s, s], s:b, s:o}", "type", "object", "null", "additionalProperties",
                     false, "properties", keys);
}

static json_t *describe_keys(void)
{
    json_t *keys = json_pack(
        "{s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "description",
        describe(reference("value"), "What the job does, for --help."), "command",
        describe(reference("values"), "The program and its arguments, as one line or a list."),
        "args", describe(reference("values"), "Further arguments."), "params",
        describe(map_of(describe_parameter()),
                 "Values for ${...}, which a site and --set may change."),
        "when",
        describe(json_pack("{s:s, s:{s:[o], s:[s]}}", "type", "array", "items", "allOf",
                           reference("job"), "required", "if"),
                 "Parts of the job that depend on a parameter or an option."),
        "if",
        describe(map_of(reference("values")),
                 "In an item of when: names, and the values that they must have."),
        "roles",
        describe(map_of(reference("job")),
                 "Partial jobs that run together, each a world of its own."));
    json_object_set_new(
        keys, "bench",
        describe(describe_bench(), "What 'rankrun bench' varies, and how it measures."));
    for (const struct option *option = options; option->name; option++)
        if (job_config_find_option(option->name))
            json_object_set_new(keys, option->name, describe(list_forms(option), option->help));
    return keys;
}

int command_schema(const struct invocation *invocation)
{
    if (help_is_asked(invocation->words))
        return help_print(invocation->verb);
    struct error err = {.text = "'schema' takes no arguments; to run a program of that name, write "
                                "'rankrun run schema'"};
    if (*invocation->words)
        return command_refuse(&err);
    json_t *definitions = json_pack(
        "{s:{s:[s, s, s, s]}, s:{s:[o, {s:s, s:o}]}, s:{s:[s, s], s:s}, s:{s:[s, s], s:b, s:o}}",
        "value", "type", "string", "number", "boolean", "null", "values", "anyOf",
        reference("value"), "type", "array", "items", reference("value"), "formula", "type",
        "string", "null", "pattern", "\\$\\{|^$", "job", "type", "object", "null",
        "additionalProperties", false, "properties", describe_keys());
    json_t *schema =
        json_pack("{s:s, s:s, s:[o], s:o}", "$schema", "http://json-schema.org/draft-07/schema#",
                  "title", "A job file or site profile of rankrun", "allOf", reference("job"),
                  "definitions", definitions);
    struct buffer out = {0};
    char *text = json_dumps(schema, JSON_INDENT(1));
    buffer_printf(&out, "%s\n", text);
    free(text);
    json_decref(schema);
    return command_print(&out);
}
