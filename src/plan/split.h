/* Divides cores among the ranks of a CPU job, along the borders of sockets, NUMA nodes and L3
 * caches. A rank either lies within one such domain or has whole ones. */
#pragma once

#include "plan/hardware.h"

struct span {
    size_t first;
    size_t count;
};

/* Fills one span per rank, in order. There must be at least as many cores as ranks. */
void split_cores(const struct hardware *hardware, struct span cores, size_t rank_count,
                 struct span *spans);
/* The same, but gives each socket in turn `per_socket` ranks. Returns false if a socket has too few
 * cores. */
bool split_per_socket(const struct hardware *hardware, size_t rank_count, size_t per_socket,
                      struct span *spans);
