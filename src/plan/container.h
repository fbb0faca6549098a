/* How a rank is put into a container of Apptainer or Singularity. */
#pragma once

#include "base/strv.h"
#include "plan/hardware.h"

/* All the words before the program's. */
void container_add_command(struct strv *argv, const char *runtime, const struct strv *arguments,
                           const struct strv *mounts, const char *directory, const char *image);
/* Whether the flag for GPUs goes after the word at that place. */
bool container_takes_device_flag(const struct strv *argv, size_t place);
void container_add_device_flag(struct strv *argv, enum device_kind kind);
/* An image's variables beat plain ones, but not those named with the runtime's `prefix`. Adds
 * that form of each entry to `forced`. */
void container_force_variables(const char *prefix, const struct strv *entries, struct strv *forced);
