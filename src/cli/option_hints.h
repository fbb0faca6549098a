/* What to say of a word that looks like an option, and that the command cannot take. */
#pragma once

#include "job/options.h"

/* `option` is the one that the word spells, or NULL. Returns -1 with the error set. The message
 * leaves out what follows "=", which may be secret. */
int option_hint_refuse(const char *word, const struct option *option, enum verb verb,
                       struct error *err);
