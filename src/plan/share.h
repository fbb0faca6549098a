/* Divides one host's cores among the roles that have ranks on it. */
#pragma once

#include "plan/devices.h"

struct role_demand {
    const struct job *job;
    uint32_t rank_count;
    const struct job_devices *devices; /* the ranks' devices come first */
    struct numbers cores;              /* the result, in order */
};

/* A role with --cpus-per-rank gets just that many cores. The other roles divide the rest by their
 * numbers of ranks. Each role gets the cores nearest to its devices. An error does not name the
 * host. */
int share_divide(const struct hardware *hardware, struct role_demand *demands, size_t count,
                 struct error *err);

/* A copy of the hardware that has only these cores, or all cores if the list is empty. The copy
 * borrows from `whole`. */
struct hardware share_carve(const struct hardware *whole, const struct numbers *cores);
void share_free(struct hardware *share);
