/* The addresses at which the other hosts might reach the first one, best first. */
#pragma once

#include "job/job.h"
#include "plan/facts.h"

struct route {
    const char *address;
    const struct interface *interface; /* of the first host; NULL if none has the address */
    uint32_t speed;                    /* of the slowest host in its subnet */
    size_t hosts_in_subnet;
    bool is_duplicate; /* another host has the same address, as with lo and docker0 */
    bool is_first;  /* it is its interface's first address, the only one that Gloo and NCCL use */
    bool is_common; /* every host is in its subnet, or has a card of the same name */
};

/* Returns the number of routes. The routes borrow from the job and the facts. The caller frees
 * *routes. */
size_t routes_list(const struct job *job, const struct host_facts *facts, size_t host_count,
                   struct route **routes);
/* `routes` holds only the route of --master-addr. Adds the first host's other networks that every
 * host may be on, because NCCL can use those too. Returns the new count. */
size_t routes_add_common(const struct host_facts *facts, size_t host_count, struct route *routes);
/* The host's address in the route's subnet that also fits `wanted` (if given), or NULL. */
const struct interface *route_neighbour(const struct route *route, const struct host_facts *facts,
                                        const char *wanted);
