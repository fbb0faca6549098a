/* The part of the supervisor that decides, once an attempt is over, which hosts are left out and
 * whether another attempt follows. */
#pragma once

#include "supervise/supervisor.h"

/* Changes the membership, and publishes what it has decided. */
struct next_step next_attempt_choose(struct supervisor *supervisor, struct conclusion conclusion);
/* `host` is an index into the latest attempt's hosts. */
void next_attempt_leave_out(struct supervisor *supervisor, size_t role, size_t host);
