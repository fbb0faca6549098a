/* Another launcher's line after 'run', 'plan' or 'submit' and their options. */
#pragma once

#include "cli/commands.h"

/* Gives `command` the translation of such a line, and any other line as it is. */
int foreign_run_command(const struct invocation *invocation,
                        int (*command)(const struct invocation *invocation));
