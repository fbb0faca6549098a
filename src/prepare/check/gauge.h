/* The chores that measure the network between hosts. A target is three words: the token that its
 * listener demands, its address and its port. */
#pragma once

#include "prepare/chores.h"

/* Takes a token, and leaves a listener running until the agent ends it. Answers port. */
chore_fn gauge_listen_chore;
/* Takes targets. Answers for each a link: the round trip and its clock's lead, in microseconds, or
 * "!" and what is wrong. With an empty token it only connects. */
chore_fn gauge_reach_chore;
/* Takes one target. Answers rate in bytes a second, mtu, and drops if packets of that size vanish.
 */
chore_fn gauge_load_chore;
