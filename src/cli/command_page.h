/* What a command's help and its manual page both say. */
#pragma once

#include "cli/commands.h"
#include "cli/page.h"

/* As in "rankrun ps [OPTION...] [RUN]". The caller frees it. */
NEVER_NULL char *command_page_usage(const struct command *command);
/* The description and the examples. */
void command_page_add_introduction(struct buffer *page, const struct page_format *format,
                                   const struct command *command);
/* The options that matter to the command, its own first. With no command, all options. */
void command_page_add_options(struct buffer *page, const struct page_format *format,
                              const struct command *command);
/* The notes as one paragraph, which may be empty. The caller frees it. */
NEVER_NULL char *command_page_notes(const struct command *command);
