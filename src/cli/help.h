/* Help on a terminal. */
#pragma once

#include "cli/commands.h"

/* rankrun as a whole, in the form of a command. Its manual page has the same words. */
extern const struct command help_overview;

/* Whether the first word is -h or --help. */
bool help_is_asked(char *const *words);
/* The usage, the description and the examples. */
void help_add_introduction(struct buffer *page, const struct command *command);
/* Prints that command's help, or with NULL the list of commands. Returns the exit status. */
int help_print(const char *name);
