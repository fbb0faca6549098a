/* Which environment variables travel to the ranks. */
#pragma once

#include <stdbool.h>

/* Each takes a name or a NAME=VALUE entry. */

/* Whether the variable describes the machine or login that set it, so each host keeps its own. */
bool variable_describes_host(const char *name);
/* Whether an outer launcher sets the variable for rankrun itself, so that it would contradict the
 * plan. */
bool variable_describes_launch(const char *name);
/* Whether rankrun sets the variable for every rank, whatever the user asks. */
bool variable_is_identity(const char *name);
/* Whether the variable holds paths, which follow the caller's home to each host's home. */
bool variable_holds_paths(const char *name);
