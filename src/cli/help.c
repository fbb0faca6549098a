/* rankrun help */
#include "cli/help.h"

#include "base/text.h"
#include "cli/command_hints.h"
#include "cli/command_page.h"

#include <stdlib.h>

enum { NAME_WIDTH = 8, SUMMARY_WIDTH = 30 };

const struct command help_overview = {
    .usage = "rankrun [COMMAND] [OPTION...] [PROGRAM [ARG...]]",
    .description = "Starts PROGRAM as the ranks of a distributed job: here, over ssh or in Slurm.",
    .examples = {{"Two ranks on this machine", "rankrun -n 2 train.py"},
                 {"Eight ranks on each of four hosts",
                  "rankrun -H 'node[1-4]:8' --venv ~/venv train.py --lr 0.1"},
                 {"Queue the job with Slurm",
                  "rankrun submit -N 4 --time 8h --gpus-per-node 8 train.py"},
                 {"The line that you have for another launcher",
                  "rankrun torchrun --nproc_per_node 8 train.py"}},
    .notes = "'rankrun help COMMAND' has examples and options; begin with 'rankrun help run'.",
};

bool help_is_asked(char *const *words)
{
    return text_equal(*words, "--help") || text_equal(*words, "-h");
}

/* The section's first command from `command` on, or the table's end. */
static const struct command *next_in(enum command_section section, const struct command *command)
{
    while (command->name && !(command->summary && command->section == section))
        command++;
    return command;
}

static void add_columns(struct buffer *page)
{
    const struct command *left = next_in(SECTION_JOBS, commands);
    const struct command *right = next_in(SECTION_RUNS, commands);
    while (left->name || right->name) {
        buffer_printf(page, "  %-*s%-*s", NAME_WIDTH, left->name ? left->name : "",
                      right->name ? SUMMARY_WIDTH : 0, left->name ? left->summary : "");
        if (right->name)
            buffer_printf(page, " %-*s%s", NAME_WIDTH, right->name, right->summary);
        buffer_add_text(page, "\n");
        left = left->name ? next_in(SECTION_JOBS, left + 1) : left;
        right = right->name ? next_in(SECTION_RUNS, right + 1) : right;
    }
}

static void add_names(struct buffer *page, const char *opening, enum command_section section)
{
    buffer_add_text(page, opening);
    for (const struct command *command = next_in(section, commands); command->name;
         command = next_in(section, command + 1))
        buffer_printf(page, " %s", command->name);
    buffer_add_text(page, "\n");
}

/* The overview must fit a terminal of 24 lines, together with the next prompt. */
static void add_overview(struct buffer *page)
{
    buffer_printf(page, "Usage: %s\n%s\n\n", help_overview.usage, help_overview.description);
    for (size_t i = 0; i < MOST_EXAMPLES && help_overview.examples[i].line; i++)
        buffer_printf(page, "  %s\n", help_overview.examples[i].line);
    page_for_terminal.add_heading(page, "Commands");
    add_columns(page);
    buffer_add_text(page, "\n");
    add_names(page, "Other launchers' lines:", SECTION_LAUNCHERS);
    add_names(page, "Also:", SECTION_OTHERS);
    page_for_terminal.add_paragraph(page, help_overview.notes);
}

void help_add_introduction(struct buffer *page, const struct command *command)
{
    char *usage = command_page_usage(command);
    buffer_printf(page, "Usage: %s\n", usage);
    command_page_add_introduction(page, &page_for_terminal, command);
    free(usage);
}

static void add_notes(struct buffer *page, const struct command *command)
{
    char *notes = command_page_notes(command);
    if (*notes)
        page_for_terminal.add_paragraph(page, notes);
    free(notes);
}

/* Most options serve many commands, so each is given once, after all commands. */
static int print_all(void)
{
    struct buffer page = {0};
    for (const struct command *command = commands; command->name; command++) {
        if (!command->summary)
            continue;
        buffer_add_text(&page, page.length ? "\n\n" : "");
        help_add_introduction(&page, command);
        if (command->notes)
            page_for_terminal.add_paragraph(&page, command->notes);
    }
    buffer_add_text(&page, "\n\nThe options of all commands follow.\n");
    command_page_add_options(&page, &page_for_terminal, NULL);
    add_notes(&page, NULL);
    return command_print(&page);
}

static int refuse_topic(const char *name)
{
    struct error err;
    const char *meant = command_hint_find(name);
    if (meant)
        error_set(&err, "there is no command '%s'; did you mean 'rankrun help %.*s'?", name,
                  (int)strcspn(meant, " "), meant);
    else
        error_set(&err, "there is no command '%.80s'; 'rankrun help' lists them", name);
    return command_refuse(&err);
}

int help_print(const char *name)
{
    struct buffer page = {0};
    if (!name) {
        add_overview(&page);
        return command_print(&page);
    }
    const struct command *command = command_find(name);
    if (!command)
        return refuse_topic(name);
    if (command->section == SECTION_LAUNCHERS)
        return command->run(
            &(struct invocation){name, (char *[]){(char[]){"--help"}, NULL}, false});
    help_add_introduction(&page, command);
    command_page_add_options(&page, &page_for_terminal, command);
    add_notes(&page, command);
    return command_print(&page);
}

int command_help(const struct invocation *invocation)
{
    if (text_equal(*invocation->words, "all"))
        return print_all();
    return help_print(help_is_asked(invocation->words) ? invocation->verb : *invocation->words);
}
