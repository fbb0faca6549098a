/* Finds Python's virtual and conda environments, and files in them. */
#pragma once

#include "base/strv.h"

bool python_env_is_at(const char *directory);
/* Adds the paths that match a glob pattern with braces. The directory's name is taken literally. */
void python_env_glob(const char *directory, const char *pattern, struct strv *paths);
