/* The checks of `rankrun check` that are cheap enough for every run to make too. */
#pragma once

#include "plan/facts.h"
#include "plan/findings.h"

/* `facts` has an entry for each host. Hosts without a program are skipped. A small /dev/shm is
 * usual in Docker and harms few jobs, so /dev/shm is checked only with `checks_shm`. */
void host_limits_judge(const struct host_facts *facts, bool checks_shm, struct findings *findings);
/* The parts of host_limits_judge that find hosts whose program, or whose container's image, differs
 * from that of the other hosts. */
void host_limits_compare_programs(const struct host_facts *facts, struct findings *findings);
void host_limits_compare_images(const struct host_facts *facts, struct findings *findings);
