/* Finds the runtime on this host that can run an image. */
#pragma once

#include "agent/host/container.h"

/* Fills in the container's kind, and the program and the prefix of `exec_env`. */
int container_choose_runtime(struct container *container, struct exec_env *exec_env,
                             enum image_kind image, struct error *err);
