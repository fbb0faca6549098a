/* Turns patterns, written as in .gitignore, into rsync's filter options. */
#pragma once

#include "base/strv.h"

#define IGNORE_FILE ".rankrunignore"

/* `text` has a pattern on each line, of which the last that matches decides. */
void ignore_add_filters(const char *text, struct strv *argv);
