#include "mpi/callback_network.h"

#include "agent/host/interfaces.h"
#include "base/address.h"

#include <stdlib.h>

static char *proven_subnet(const struct plan *plan, size_t host)
{
    const struct interface *used = interfaces_find(&plan->input.facts[host].interfaces,
                                                   plan->input.network->addresses.items[host]);
    return used && plan->hosts_used > 1 ? subnet_around(used->address, used->prefix) : NULL;
}

static char *list_subnets(const struct plan *plan)
{
    struct strv subnets = {0};
    for (size_t host = 0; host < plan->hosts_used; host++) {
        char *subnet = proven_subnet(plan, host);
        if (subnet && !strv_contains(&subnets, subnet))
            strv_add(&subnets, subnet);
        free(subnet);
    }
    char *list = subnets.count ? strv_join(&subnets, ",") : NULL;
    strv_free(&subnets);
    return list;
}

/* Finds an interface of this machine in one of the other host's subnets. An address that both have,
 * as with lo and docker0, is skipped. */
static const struct interface *find_neighbour(const struct interfaces *own,
                                              const struct interfaces *theirs)
{
    for (size_t i = 0; i < theirs->count; i++) {
        char *subnet = subnet_around(theirs->items[i].address, theirs->items[i].prefix);
        const struct interface *near = subnet ? interfaces_find(own, subnet) : NULL;
        free(subnet);
        if (near && !interfaces_find(theirs, near->address) && !address_is_ipv6(near->address))
            return near;
    }
    return NULL;
}

struct callback_network callback_network_find(const struct plan *plan)
{
    struct callback_network callback_network = {.subnets = list_subnets(plan)};
    struct interfaces own = {0};
    interfaces_read(&own, NULL, &(struct error){0});
    char *subnet = proven_subnet(plan, 0);
    const struct interface *way =
        subnet && !address_is_ipv6(plan->input.network->addresses.items[0])
            ? interfaces_find(&own, subnet)
            : NULL;
    callback_network.is_proven = way != NULL;
    if (!way)
        way = find_neighbour(&own, &plan->input.facts[0].interfaces);
    if (way) {
        callback_network.address = str_copy(way->address);
        callback_network.interface = str_copy(way->name);
    }
    free(subnet);
    interfaces_free(&own);
    return callback_network;
}

void callback_network_free(struct callback_network *callback_network)
{
    free(callback_network->address);
    free(callback_network->interface);
    free(callback_network->subnets);
}
