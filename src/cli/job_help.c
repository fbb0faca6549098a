#include "cli/job_help.h"

#include "base/text.h"
#include "cli/commands.h"
#include "cli/page.h"
#include "job/config/sources.h"

#include <stdlib.h>

static void add_condition(const struct job_config *config, size_t guard, struct buffer *text)
{
    for (const char *word = " if"; guard; guard = config->conditions[guard - 1].guard) {
        const struct condition *condition = &config->conditions[guard - 1];
        for (size_t i = 0; i < condition->count; i++, word = " and") {
            char *values = strv_join(&condition->tests[i].values, " or ");
            buffer_printf(text, "%s %s is %s", word, condition->tests[i].name, values);
            free(values);
        }
    }
}

static void add_defaults(const struct job_config *config, const char *name, struct buffer *text)
{
    const char *opening = "Default: ";
    for (const struct setting *setting = config->settings;
         setting < config->settings + config->count; setting++) {
        if (!setting->is_parameter || setting->layer == LAYER_FLAGS ||
            !text_equal(setting->name, name))
            continue;
        char *value = sources_mask(setting, setting->text);
        buffer_printf(text, "%s%s%s", opening, *value ? value : "empty",
                      setting->layer == LAYER_SITE ? " at this site" : "");
        if (setting->role)
            buffer_printf(text, " for %s", setting->role);
        add_condition(config, setting->guard, text);
        opening = "; ";
        free(value);
    }
    buffer_add_text(text, *opening == ';' ? "." : "");
}

static void add_parameter(const struct job_config *config, const struct parameter *parameter,
                          struct buffer *page)
{
    char *term = strv_join(&parameter->choices, "|");
    str_replace(&term, str_format("%s=%s", parameter->name, *term ? term : "VALUE"));
    struct buffer text = {0};
    if (parameter->help)
        buffer_printf(&text, "%s%s ", parameter->help,
                      text_ends_with(parameter->help, ".") ? "" : ".");
    buffer_add_text(&text, parameter->is_required ? "Required. " : "");
    add_defaults(config, parameter->name, &text);
    page_add_entry(page, term, buffer_text(&text));
    buffer_free(&text);
    free(term);
}

int job_help_print(const struct job_config *config)
{
    struct buffer page = {0};
    buffer_printf(
        &page, "Usage: rankrun -f %s [--site NAME] [--set NAME=VALUE]... [OPTION...] [-- ARG...]\n",
        config->files[LAYER_JOB]);
    if (config->description)
        buffer_printf(&page, "\n%s\n", config->description);
    buffer_add_text(&page,
                    config->parameter_count ? "\nParameters:\n" : "\nIt has no parameters.\n");
    for (const struct parameter *own = config->parameters;
         own < config->parameters + config->parameter_count; own++)
        if (job_config_find_parameter(config, own->name) == own)
            add_parameter(config, own, &page);
    struct strv declared = {0};
    for (size_t i = 0; i < config->roles.count; i++)
        if (job_config_find_role(config, config->roles.items[i]))
            strv_add(&declared, config->roles.items[i]);
    char *roles = strv_join(&declared, ", ");
    strv_free(&declared);
    if (*roles)
        buffer_printf(&page, "\nRoles: %s\n", roles);
    buffer_add_text(
        &page,
        "\n'rankrun help run' lists the options, and 'rankrun plan' shows the resulting job.\n");
    struct buffer printable = {0};
    text_add_printable(&printable, page.data, page.length);
    buffer_free(&page);
    free(roles);
    return command_print(&printable);
}
