/* Which cores each rank of one host runs on. */
#pragma once

#include "plan/devices.h"

enum binding {
    BINDING_NONE,
    BINDING_NEAR,   /* all the cores of its devices' NUMA nodes */
    BINDING_ROLE,   /* all the cores of its role */
    BINDING_OWN,    /* disjoint cores */
    BINDING_SHARED, /* one core each, as there are too few to go round */
};

/* Fills `cores` with one list of indices into hardware->cores per rank, which is empty for a rank
 * that is not bound. An error does not name the host. */
int binding_plan(const struct job *job, const struct hardware *hardware,
                 const struct job_devices *devices, uint32_t rank_count, enum binding *binding,
                 struct numbers *cores, struct error *err);
