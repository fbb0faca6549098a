/* Finds the Python in the words that start a rank. */
#pragma once

#include "agent/host/exec_env.h"

/* Sets `python_position` in `exec_env`, and for a script with a #! line `interpreter`. The
 * first `wrapper_length` words of argv_start are a container's. Fails if the program is not
 * Python. */
int interpreter_find(struct exec_env *exec_env, size_t wrapper_length, struct error *err);
/* Adds `argv`, with "-c code" right after the Python. Returns the path to execute, borrowed. */
const char *interpreter_insert(const struct exec_env *exec_env, const struct strv *argv,
                               const char *code, struct strv *words);
