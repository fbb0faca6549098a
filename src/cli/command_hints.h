/* Which command a word may stand for, by a habit from other tools or by its spelling. */
#pragma once

/* What to type after "rankrun", as in "logs -f"; or NULL. */
const char *command_hint_find(const char *word);
