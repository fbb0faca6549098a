/* What this machine is called. */
#pragma once

#include <stdbool.h>

const char *hostname_own(void);
/* Whether `name` is this machine's name, its short form, or a name for loopback. No resolver is
 * asked. */
bool hostname_is_own(const char *name);
/* Whether the names differ only in case, or one is the other's short form. */
bool hostname_is_same(const char *a, const char *b);
