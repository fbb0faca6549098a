/* Tells, without running it, whether the job's program needs MPI, and which. */
#pragma once

#include "plan/facts.h"

/* `words` start with the program; `path` is its file, or NULL if that is in a container. Only a
 * library that it is itself linked with, or a script's unconditional import, counts. */
void mpi_need_find(const char *path, const struct strv *words, struct host_facts *facts);
