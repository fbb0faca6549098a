/* rankrun manual-pages DIR, which the build runs. */
#include "base/file.h"
#include "base/text.h"
#include "cli/command_page.h"
#include "cli/foreign/dialect.h"
#include "cli/help.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

/* roff would print other signs for these, and a shell would refuse a line that was copied. */
static const char *escape_of(char letter)
{
    switch (letter) {
    case '-':
        return "\\-";
    case '\\':
        return "\\e";
    case '\'':
        return "\\(aq";
    case '~':
        return "\\(ti";
    case '|':
        return "|\\:"; /* a long list of choices may be broken here */
    default:
        return NULL;
    }
}

static void add_roff(struct buffer *page, const char *before, const char *text, const char *after)
{
    buffer_add_text(page, before);
    for (; *text; text++) {
        const char *escape = escape_of(*text);
        buffer_add(page, escape ? escape : text, escape ? strlen(escape) : 1);
    }
    buffer_add_text(page, after);
}

static void add_capitals(struct buffer *page, const char *text)
{
    for (; *text; text++)
        buffer_printf(page, "%c", toupper((unsigned char)*text));
}

static void add_heading(struct buffer *page, const char *title)
{
    buffer_add_text(page, ".SH ");
    add_capitals(page, title);
    buffer_add_text(page, "\n");
}

static void add_paragraph(struct buffer *page, const char *text)
{
    add_roff(page, "\\&", text, "\n");
}

static void add_example(struct buffer *page, const char *purpose, const char *line)
{
    add_roff(page, ".PP\n\\&", purpose, ":\n");
    add_roff(page, ".RS 2\n.nf\n\\fB", line, "\\fR\n.fi\n.RE\n");
}

static void add_entry(struct buffer *page, const char *term, const char *text)
{
    add_roff(page, ".TP\n\\fB", term, "\\fR\n");
    add_paragraph(page, text);
}

static const struct page_format for_man = {add_heading, add_paragraph, add_example, add_entry};

static void add_opening(struct buffer *page, const char *title, const char *summary,
                        const char *usage)
{
    buffer_add_text(page, ".TH ");
    add_capitals(page, title);
    buffer_add_text(page, " 1 \"\" \"rankrun " RANKRUN_VERSION "\"\n.ad l\n.nh\n");
    add_roff(page, ".SH NAME\n", title, " \\- ");
    buffer_printf(page, "%c%.*s\n", tolower((unsigned char)*summary), (int)strlen(summary) - 2,
                  summary + 1);
    add_roff(page, ".SH SYNOPSIS\n", usage, "\n.SH DESCRIPTION\n");
}

static void add_foreign_flags(struct buffer *page, const struct dialect *dialect)
{
    add_heading(page, "Options");
    add_entry(page, "--explain", "Print the job as a plain rankrun command, and start nothing.");
    add_roff(page, ".PP\nThese have the meaning that they have for ", dialect->name,
             ":\n.PP\n.nf\n");
    for (const struct launcher_flag *flag = dialect->flags->list; flag->names; flag++)
        if (!flag->refusal)
            add_roff(page, "\\fB", flag->names,
                     flag->fixed        ? "\\fR\n"
                     : flag->takes_pair ? "\\fR NAME VALUE\n"
                                        : "\\fR VALUE\n");
    buffer_add_text(page, ".fi\n");
    add_heading(page, "Refused options");
    for (const struct launcher_flag *flag = dialect->flags->list; flag->names; flag++)
        if (flag->refusal)
            add_entry(page, flag->names, flag->refusal);
}

static void add_command(struct buffer *page, const char *title, const struct command *command)
{
    char *usage = command_page_usage(command);
    char *notes = command_page_notes(command);
    const struct dialect *dialect = dialect_find(command->name);
    add_opening(page, title, command->summary, usage);
    command_page_add_introduction(page, &for_man, command);
    command_page_add_options(page, &for_man, command);
    if (dialect)
        add_foreign_flags(page, dialect);
    if (*notes) {
        add_heading(page, "Notes");
        add_paragraph(page, notes);
    }
    buffer_add_text(page, ".SH SEE ALSO\n.BR rankrun (1)\n");
    free(notes);
    free(usage);
}

static void add_overview(struct buffer *page)
{
    add_opening(page, "rankrun", "Launch, supervise and measure distributed training.",
                help_overview.usage);
    command_page_add_introduction(page, &for_man, &help_overview);
    add_heading(page, "Commands");
    for (const struct command *command = commands; command->name; command++) {
        if (!command->summary)
            continue;
        add_roff(page, ".TP\n.BR rankrun\\-", command->name, " (1)\n");
        add_paragraph(page, command->summary);
    }
    add_heading(page, "See also");
    add_paragraph(page, "The manual in share/doc/rankrun, beside this page's share/man.");
}

/* With no command, writes rankrun.1. */
static int write_page(const char *directory, const struct command *command, struct error *err)
{
    struct buffer page = {0};
    char *title = command ? str_format("rankrun-%s", command->name) : str_copy("rankrun");
    char *path = str_format("%s/%s.1", directory, title);
    if (command)
        add_command(&page, title, command);
    else
        add_overview(&page);
    int result = file_replace(path, page.data, page.length) < 0
                     ? fail(err, "cannot write %s: %s", path, strerror(errno))
                     : 0;
    free(path);
    free(title);
    buffer_free(&page);
    return result;
}

int command_manual(const struct invocation *invocation)
{
    struct error err;
    const char *directory = *invocation->words;
    int result = directory ? write_page(directory, NULL, &err)
                           : fail(&err, "name the directory for the pages");
    for (const struct command *command = commands; command->name && result == 0; command++)
        if (command->summary)
            result = write_page(directory, command, &err);
    return result < 0 ? command_refuse(&err) : 0;
}
