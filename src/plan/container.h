/* How a rank is put into a container of Apptainer or Singularity. */
#pragma once

#include "base/strv.h"
#include "plan/hardware.h"

/* Where "exec" stands among the words. Flags for GPUs go after it. */
enum { CONTAINER_VERB = 2 };

/* All the words before the program's. */
void container_add_command(struct strv *argv, const char *runtime, const struct strv *arguments,
                           const struct strv *mounts, const char *directory, const char *image);
void container_add_device_flag(struct strv *argv, enum device_kind kind);
/* An image's variables beat plain ones, but not those named with the runtime's `prefix`. Adds
 * that form of each entry to `forced`. */
void container_force_variables(const char *prefix, const struct strv *entries, struct strv *forced);
