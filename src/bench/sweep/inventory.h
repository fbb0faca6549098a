/* Records the hardware and the versions that a sweep runs on. */
#pragma once

#include "bench/sweep/ledger.h"
#include "control/mission.h"

/* Asks the mission's hosts, unless `asked` has them all in its context, and adds them to that.
 * Fails if a host's software is not what the ledger says. Returns as mission_prepare does. */
int inventory_take(struct ledger *ledger, const struct mission *mission, bool ignore_hangup,
                   struct strv *asked, struct error *err);
