/* The TCP port at which agents join. A caller that cannot prove the run's key is hung up on, and
 * nothing else comes of it. */
#pragma once

#include "base/loop.h"
#include "job/job.h"
#include "link/cipher.h"

/* The receiver owns the descriptor and the cipher. */
typedef void link_listener_admit_fn(void *context, const char *name, int fd, struct cipher *cipher);

struct link_listener;

/* Without an address, agents are told all of this machine's; a port of 0 is any free one. Returns
 * NULL with the error set. */
struct link_listener *link_listener_open(const char *address, uint32_t port, size_t expected,
                                         link_listener_admit_fn *admit, void *context,
                                         struct error *err);
/* Listens at the port of a ticket that the callers already have, and uses its key. */
struct link_listener *link_listener_open_for(const struct ticket *ticket, size_t expected,
                                             link_listener_admit_fn *admit, void *context,
                                             struct error *err);
void link_listener_close(struct link_listener *listener);
const struct ticket *link_listener_ticket(const struct link_listener *listener);
/* Whether a caller has heard the listener's answer and proved nothing, as one with another key
 * does. */
bool link_listener_has_met_stranger(const struct link_listener *listener);
