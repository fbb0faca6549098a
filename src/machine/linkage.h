/* Reads which shared libraries a program or library is linked with. */
#pragma once

#include "base/strv.h"

/* Adds nothing for a file that is no 64-bit ELF, or is damaged. */
void linkage_list(const char *path, struct strv *libraries);
/* Whether the file imports or exports one of `symbols`, which ends with NULL. */
bool linkage_names_any(const char *path, const char *const *symbols);
