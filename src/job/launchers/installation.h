/* What belongs to an installed launcher: its Python, its MPI, and its saved settings. */
#pragma once

#include "base/strv.h"

/* The Python in the launcher's directory. NULL if the launcher is named without a directory, or is
 * on this machine without a Python beside it. With `is_elsewhere`, this machine's files do not
 * count. The caller frees the path. */
char *installation_name_python(const char *launcher, bool is_elsewhere);
/* The launcher's directory says which MPI is meant. Adds the --prepend that makes rankrun find that
 * MPI, if one is needed. */
void installation_add_mpi_path(const char *launcher, struct strv *options);
/* The file that "accelerate config" writes, and that "accelerate launch" reads by default. The
 * caller frees the path. */
NEVER_NULL char *installation_name_accelerate_config(const struct strv *env);
