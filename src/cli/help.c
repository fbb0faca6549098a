/* rankrun help */
#include "cli/help.h"

#include "base/text.h"
#include "cli/commands.h"
#include "cli/page.h"
#include "job/options.h"

#include <stdlib.h>

const char help_introduction[] =
    "Usage: rankrun [run] [OPTION...] [--] PROGRAM [ARG...]\n"
    "\n"
    "Starts PROGRAM as the ranks of a distributed job: here, over ssh, or through\n"
    "Slurm, Open MPI, Hydra, horovodrun or poprun.\n"
    "A PROGRAM that ends in .py runs under the job's Python.\n"
    "\n"
    "  rankrun -n 2 train.py\n"
    "  rankrun -H 'node[1-4]:8' --venv ~/venv train.py --lr 0.1\n"
    "  rankrun submit -N 4 --time 8h --slurm-arg=--gres=gpu:8 train.py\n"
    "  rankrun -f job.yaml --site frontier --set batch=256\n"
    "  rankrun bench -f job.yaml --vary nodes=1,2,4 --repeat 5\n";

const char help_closing[] =
    "\n"
    "TIME is 30 (seconds), 0.5s, 10m, 2h or HH:MM:SS.\n"
    "The exit status is that of the rank that ended the job, or 125 if rankrun\n"
    "refused it or lost a host.\n";

static void add_option(struct buffer *page, const struct option *option,
                       void (*add_entry)(struct buffer *page, const char *term, const char *text))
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
    add_entry(page, buffer_text(&term), buffer_text(&text));
    buffer_free(&term);
    buffer_free(&text);
}

void help_add_options(struct buffer *page, const char *before, const char *after,
                      void (*add_entry)(struct buffer *page, const char *term, const char *text))
{
    for (const struct option *option = options; option->name; option++) {
        if (option == options || !text_equal(option->group, option[-1].group))
            buffer_printf(page, "%s%s%s", before, option->group, after);
        add_option(page, option, add_entry);
    }
}

static bool is_command(const char *name)
{
    for (const struct command *command = commands; command->name; command++)
        if (text_equal(name, command->name))
            return true;
    return false;
}

int command_help(const struct invocation *invocation)
{
    const char *topic = *invocation->words;
    if (topic && !is_command(topic)) {
        struct error err;
        error_set(&err, "there is no command '%s'; 'rankrun help' lists them", topic);
        return command_refuse(&err);
    }
    struct buffer page = {0};
    buffer_printf(&page, "%s\nCommands:\n", help_introduction);
    for (const struct command *command = commands; command->name; command++)
        if (command->summary)
            page_add_entry(&page, command->name, command->summary);
    help_add_options(&page, "\n", ":\n", page_add_entry);
    buffer_add_text(&page, help_closing);
    return command_print(&page);
}
