/* Becomes a program inside the container that a holder keeps open. */
#pragma once

#include "base/strv.h"

#include <sys/types.h>

#define CONTAINER_ENTRY_PROGRAM "/proc/self/exe"
/* A variable with this prefix is set inside without the prefix, and overrides the image's value. */
#define CONTAINER_ENTRY_PREFIX "RANKRUN_INSIDE_"

/* Adds all the words that come before the program's. */
void container_entry_add_command(struct strv *argv, pid_t holder, const char *directory);
bool container_entry_is_meant(char *const *argv);
/* Call this before anything else, as the program inherits descriptors and limits. */
_Noreturn void container_entry_run(char *const *argv);
