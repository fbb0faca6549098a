#include "cli/command_page.h"

#include "base/text.h"
#include "job/options.h"

char *command_page_usage(const struct command *command)
{
    return str_format("rankrun %s%s%s", command->name, *command->usage ? " " : "", command->usage);
}

void command_page_add_introduction(struct buffer *page, const struct page_format *format,
                                   const struct command *command)
{
    format->add_paragraph(page, command->description);
    format->add_heading(page, "Examples");
    for (size_t i = 0; i < MOST_EXAMPLES && command->examples[i].line; i++)
        format->add_example(page, command->examples[i].purpose, command->examples[i].line);
}

static void add_option(struct buffer *page, const struct page_format *format,
                       const struct option *option)
{
    struct buffer term = {0};
    struct buffer text = {0};
    if (option->short_name)
        buffer_printf(&term, "%s, ", option->short_name);
    buffer_printf(&term, text_equal(option->group, GROUP_ROLES) ? "%s:" : "--%s", option->name);
    if (option->value_name)
        buffer_printf(&term, " %s", option->value_name);
    buffer_add_text(&text, option->help);
    if (option->preset)
        buffer_printf(&text, " Default: %s.", option->preset);
    if (option->kind == OPTION_LIST)
        buffer_add_text(&text, " Repeatable.");
    if (option->alias)
        buffer_printf(&text, " Also %s.", option->alias);
    format->add_entry(page, buffer_text(&term), buffer_text(&text));
    buffer_free(&term);
    buffer_free(&text);
}

static bool is_listed(const struct option *option, const struct command *command)
{
    unsigned verb = 0;
    return !command ||
           (choice_find(VERB_WORDS, command->name, &verb) && option_matters(option, verb));
}

/* A command about runs has too few options to need groups. */
static bool is_ungrouped(const struct option *option, const struct command *command)
{
    return command &&
           (text_starts_with(option->group, GROUP_FOR) || command->section == SECTION_RUNS);
}

void command_page_add_options(struct buffer *page, const struct page_format *format,
                              const struct command *command)
{
    const char *heading = NULL;
    for (int is_own = 1; is_own >= 0; is_own--) {
        for (const struct option *option = options; option->name; option++) {
            if (!is_listed(option, command) ||
                (command && text_starts_with(option->group, GROUP_FOR)) != is_own)
                continue;
            const char *title = is_ungrouped(option, command) ? "Options" : option->group;
            if (!text_equal(title, heading))
                format->add_heading(page, title);
            heading = title;
            add_option(page, format, option);
        }
    }
}

char *command_page_notes(const struct command *command)
{
    bool takes_time = false;
    for (const struct option *option = options; option->name; option++)
        takes_time = takes_time || (option->kind == OPTION_DURATION && !option->check &&
                                    is_listed(option, command));
    const char *notes = command && command->notes ? command->notes : "";
    return str_format("%s%s%s",
                      takes_time ? "TIME is 30 (seconds), 0.5s, 10m, 2h or HH:MM:SS." : "",
                      takes_time && *notes ? " " : "", notes);
}
