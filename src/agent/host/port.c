#include "agent/host/port.h"

#include "base/file.h"
#include "base/random.h"
#include "base/socket.h"
#include "job/bounds.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* Well-known services use ports below 20000, and torchrun's users 29400 to 29599. */
enum { LOWEST_PORT = 20000, HIGHEST_PORT = 29399, FEWEST_CHOICES = 1000, MOST_TRIES = 200 };

static int claim(uint32_t number)
{
    char name[32];
    snprintf(name, sizeof name, "rankrun-port-%u", number);
    return socket_claim_name(name);
}

static bool try_port(struct port *port, uint32_t number, bool reuse)
{
    port->number = number;
    port->claim_fd = claim(number);
    port->socket_fd = port->claim_fd < 0 ? -1 : socket_bind_everywhere(number, reuse);
    if (port->socket_fd < 0)
        fd_close(&port->claim_fd);
    return port->socket_fd >= 0;
}

static bool are_free_after(uint32_t number, uint32_t count, bool reuse)
{
    bool are_free = number + count <= MAX_PORT;
    for (uint32_t i = 1; i <= count && are_free; i++) {
        struct port port;
        are_free = try_port(&port, number + i, reuse);
        fd_close(&port.socket_fd);
        fd_close(&port.claim_fd);
    }
    return are_free;
}

static uint32_t first_outgoing_port(void)
{
    struct buffer text = {0};
    file_read("/proc/sys/net/ipv4/ip_local_port_range", 64, &text);
    unsigned long first = strtoul(buffer_text(&text), NULL, 10);
    buffer_free(&text);
    return (uint32_t)min_size(first, MAX_PORT);
}

int port_reserve(struct port *port, uint32_t wanted, uint32_t further, struct error *err)
{
    if (wanted && !are_free_after(wanted, further, true))
        return fail(err,
                    "--framework needs the %u ports after --master-port %u too; choose another, or "
                    "leave the option out",
                    further, wanted);
    /* The user's port may still have closing connections from the run before. */
    if (wanted && !try_port(port, wanted, true))
        return fail(err,
                    "cannot use --master-port %u: %s; choose another, or leave the option out "
                    "to get a free one",
                    wanted, strerror(errno));
    if (wanted)
        return 0;
    uint32_t end = (uint32_t)min_size(first_outgoing_port(), HIGHEST_PORT + 1);
    if (end < LOWEST_PORT + FEWEST_CHOICES)
        end = HIGHEST_PORT + 1;
    for (int i = 0; i < MOST_TRIES; i++) {
        /* Blocks of ports start at multiples of their size, so two runs' blocks cannot overlap. */
        uint32_t number =
            LOWEST_PORT + (random_below((end - LOWEST_PORT) / (further + 1)) * (further + 1));
        if (are_free_after(number, further, false) && try_port(port, number, false))
            return 0;
    }
    return fail(err, "found no free TCP port from %d to %u: %s; name one with --master-port",
                LOWEST_PORT, end - 1, strerror(errno));
}
