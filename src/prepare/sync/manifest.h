/* Spares rsync the hosts that are up to date. It would list the source anew for each; this lists it
 * once, and each host only looks at those names. */
#pragma once

#include "prepare/sync/transfer.h"

/* Marks the transfers that have nothing to do as succeeded. In any doubt it marks none. */
void manifest_compare(struct crew *crew, const char *source, const struct strv *filters,
                      struct transfer *transfers);
/* Takes a directory and "coarse" or "fine", and reads names on a line each. Answers digest. */
chore_fn manifest_chore;
