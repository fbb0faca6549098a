/* rankrun manual-page, which the build runs. */

#include "cli/commands.h"
#include "cli/help.h"

static void add_roff(struct buffer *out, const char *text)
{
    for (; *text; text++) {
        if (*text == '-' || *text == '\\')
            buffer_add_text(out, *text == '-' ? "\\-" : "\\e");
        else
            buffer_add(out, text, 1);
    }
}

static void add_entry(struct buffer *out, const char *term, const char *text)
{
    buffer_add_text(out, ".TP\n\\fB");
    add_roff(out, term);
    buffer_add_text(out, "\\fR\n\\&");
    add_roff(out, text);
    buffer_add_text(out, "\n");
}

int command_manual(const struct invocation *invocation)
{
    (void)invocation;
    struct buffer page = {0};
    buffer_add_text(&page,
                    ".TH RANKRUN 1 \"\" \"rankrun " RANKRUN_VERSION "\"\n.ad l\n"
                    ".SH NAME\nrankrun \\- launch, supervise and measure distributed training\n"
                    ".SH SYNOPSIS\n.nf\n");
    add_roff(&page, help_introduction);
    buffer_add_text(&page, ".fi\n.SH COMMANDS\n");
    for (const struct command *command = commands; command->name; command++)
        if (command->summary)
            add_entry(&page, command->name, command->summary);
    buffer_add_text(&page, ".SH OPTIONS\n");
    help_add_options(&page, ".SS ", "\n", add_entry);
    buffer_add_text(&page, ".SH NOTES");
    add_roff(&page, help_closing);
    buffer_add_text(
        &page, ".SH SEE ALSO\nThe manual in share/doc/rankrun, beside this page's share/man.\n");
    return command_print(&page);
}
