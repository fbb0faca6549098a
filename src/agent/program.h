/* Finds the job's program on this host, so that a fault shows before any rank starts. */
#pragma once

#include "agent/context.h"

/* Fills in the context's program and argv_start. Returns 0, or the exit status that a shell
 * would give, with the error set. */
int program_find(struct context *context, struct error *err);
bool program_is_script(const struct briefing *briefing);
/* Adds what follows Python's name for a script or a module; for another program, nothing. */
void program_add_python_words(const struct context *context, struct strv *argv);
