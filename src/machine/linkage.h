/* Reads which shared libraries a program or library is linked with. */
#pragma once

#include "base/strv.h"

/* Adds nothing for a file that is no 64-bit ELF, or is damaged. */
void linkage_list(const char *path, struct strv *libraries);
