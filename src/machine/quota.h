/* The CPU time that this process's cgroups allow, as under "docker run --cpus" or Kubernetes. */
#pragma once

#include <stdint.h>

/* In whole CPUs, at least 1; or 0 for no limit. `root` goes before every path. */
uint32_t quota_read(const char *root);
