/* Finds a free TCP port, and keeps it free for the seconds until rank 0 listens on it.
 *
 * The port lies outside the range that the kernel gives to outgoing connections. An abstract socket
 * that is named after the port keeps other runs away, and vanishes with the agent. */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct port {
    uint32_t number;
    int socket_fd; /* bound on all addresses, not listening; to be closed before ranks start */
    int claim_fd;
};

/* `wanted` is 0 for any port. The next `further` ports must be free too, but are not reserved. */
int port_reserve(struct port *port, uint32_t wanted, uint32_t further, struct error *err);
