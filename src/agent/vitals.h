/* Reads a host's vitals, as its ranks will find them. */
#pragma once

#include "agent/context.h"
#include "plan/facts.h"

void vitals_read(const struct context *context, struct vitals *vitals);
/* Raises the soft limit on locked memory to the hard one: RDMA needs it, and logins keep it low. */
void vitals_allow_locking(void);
