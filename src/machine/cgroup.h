/* The control groups that this process is in. */
#pragma once

#include "base/duration.h"

#include <stdbool.h>

/* Returns whether to go on. */
typedef bool cgroup_visit_fn(void *context, const char *directory, bool is_version_2);

/* Visits the process's own group for that controller, and then the group's ancestors, whose limits
 * hold too. In a container only the topmost directories may exist. `root` goes before every path,
 * and is usually "". */
void cgroup_walk(const char *root, const char *controller, cgroup_visit_fn *visit, void *context);
/* For how long limits on CPU time have held the process's groups back, since they were made. */
millis cgroup_throttled_time(const char *root);
/* The CPU time that the process's groups allow, as under "docker run --cpus" or Kubernetes. It is
 * in whole CPUs and at least 1, or 0 for no limit. */
uint32_t cgroup_cpu_quota(const char *root);
