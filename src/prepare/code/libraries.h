/* Lists the packages that are installed for Python. */
#pragma once

#include "base/strv.h"

#include <time.h>

/* Adds a code_entry for each package in a site-packages directory. `begun` is the time of the
 * sweep's first listing. */
void libraries_list(const char *library, time_t begun, struct strv *answer);
/* Adds the site-packages of the virtual or conda environment that holds the path, or is it. */
void libraries_find(const char *path, struct strv *libraries);
