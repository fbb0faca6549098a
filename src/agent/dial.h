/* Connects an agent that srun started, or a host that joins, to its controller. */
#pragma once

#include "link/seal.h"

/* Tries all of the ticket's addresses at once, and sets *fd to the first that proves to be the
 * controller. Returns NULL with the error set. */
struct seal *dial_controller(const struct ticket *ticket, const char *own_name, int *fd,
                             struct error *err);
