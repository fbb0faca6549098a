/* Another launcher's line after 'run', 'plan' or 'submit' and their options. */
#pragma once

#include "cli/commands.h"

/* Calls `command`. If the program is another launcher, the words are translated first. */
int foreign_run_command(const struct invocation *invocation,
                        int (*command)(const struct invocation *invocation));
