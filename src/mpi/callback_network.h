/* The network on which a launcher's daemons call back to the launcher. By default the daemons would
 * use this machine's name, or try its docker0. The proven network is the one on which the hosts'
 * probes have reached each other. */
#pragma once

#include "plan/plan.h"

struct callback_network {
    char *address;   /* this machine's; NULL if it shares no subnet with the first host */
    char *interface; /* that has the address, or NULL */
    char *subnets;   /* of the proven network, between commas; NULL for one host */
    bool is_proven;  /* the address lies on the proven network */
};

struct callback_network callback_network_find(const struct plan *plan);
void callback_network_free(struct callback_network *callback_network);
