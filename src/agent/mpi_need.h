/* Tells, without running it, whether the job's program needs MPI, and which. */
#pragma once

#include "agent/context.h"
#include "plan/facts.h"

/* `words` start with the program. Only a library that it is itself linked with, or a script's
 * unconditional import, counts. */
void mpi_need_find(const struct context *context, const struct strv *words,
                   struct host_facts *facts);
/* For a program in a container, whose trial has found the library or NULL. */
void mpi_need_find_inside(const char *library, const struct strv *words, struct host_facts *facts);
