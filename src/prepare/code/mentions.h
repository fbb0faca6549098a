/* The names and paths that a text mentions. Whatever the language, a program reaches another file
 * by naming it, so this finds imports, sourced scripts and settings alike. It errs towards more. */
#pragma once

#include "base/strv.h"

#include <jansson.h>

struct mentions {
    json_t *names;       /* an object that serves as a set */
    struct strv paths;   /* those with a slash, since the caller last emptied the list */
    struct strv sourced; /* likewise, those after a shell's "source" */
    struct strv places;  /* likewise, those on a line that sets a search path */
};

void mentions_add(struct mentions *mentions, const char *text, size_t length);
bool mentions_have(const struct mentions *mentions, const char *name);
/* Like mentions_have, but also accepts the name without its extension, or a prefix such as "model_"
 * that a program completes. */
bool mentions_suggest(const struct mentions *mentions, const char *name);
