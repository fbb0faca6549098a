/* Connects an agent that srun started to its controller. */
#pragma once

#include "link/seal.h"

/* Tries all of the ticket's addresses at once, and makes the first that proves to be the
 * controller this process's standard input and output. Returns NULL with the error set. */
struct seal *dial_controller(const struct ticket *ticket, const char *own_name, struct error *err);
