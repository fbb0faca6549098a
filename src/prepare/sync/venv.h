/* A venv has its own path written into its files, so a copy under another home must be adapted. */
#pragma once

#include "prepare/remote_ops.h"

/* Adds the venvs at the directory or up to two levels below, as paths within the directory. */
void venv_list(const char *directory, struct strv *found);
/* Takes the caller's home, the same with links resolved, and environments on this host. Answers
 * with a warning for each that cannot work, and with each path that it has rewritten. */
remote_op_fn venv_remote_op;
