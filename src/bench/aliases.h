/* An alias stands for a secret that a sweep varies. It is the masked value and a number, as in
 * ***#2. */
#pragma once

#include "base/strv.h"

#include <jansson.h>

/* Masks NAME=VALUE, or the whole text of --vary or --case. The caller frees it. */
NEVER_NULL char *aliases_mask(const char *text);
/* Masks each word of a quoted command line. */
NEVER_NULL char *aliases_mask_command(const char *line);
/* Adds the secrets among a case's values, so that they can be masked wherever they recur. */
void aliases_collect(const struct strv *assignments, struct strv *secrets);
/* Adds the assignments as they may be shown. The sweep's record remembers each value's number by a
 * salted digest, so that a case keeps its name in whatever order it is asked for. */
void aliases_give(json_t *record, const struct strv *assignments, const struct strv *secrets,
                  struct strv *shown);
bool aliases_is_alias(const char *value);
