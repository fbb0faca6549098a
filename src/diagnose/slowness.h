/* Says why a rank is slow, from its profile and that of a rank that is on time. */
#pragma once

#include "link/message.h"

/* `lag_share` is the share of the time by which the rank is late. Either profile may be zeroed.
 * Returns words such as "it waits for a core for 9% of the time", or NULL if nothing explains the
 * lag. The caller frees them. */
char *slowness_explain(const struct profile *slow, const struct profile *punctual,
                       double lag_share);
