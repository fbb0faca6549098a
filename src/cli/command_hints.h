/* Which command a word may stand for, by a habit from other tools or by its spelling. */
#pragma once

#include <stdbool.h>

/* What to type after "rankrun", as in "logs -f"; or NULL. */
const char *command_hint_find(const char *word);
/* Whether the word is what other tools call a command, and not merely close to one. */
bool command_hint_is_exact(const char *word);
