/* Finds the job's program on this host, so that a fault shows before any rank starts. */
#pragma once

#include "agent/context.h"

/* Fills in the context's program and argv_start. Returns 0, or the exit status that a shell
 * would give, with the error set. */
int program_find(struct context *context, struct error *err);
