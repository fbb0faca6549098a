/* The chores with which trust works on the user's account on a host. */
#pragma once

#include "prepare/chores.h"

/* Makes a key if there is none. Answers key, made, user, the address and port at which it was
 * reached, and each host_key. */
chore_fn account_describe_chore;
/* Takes words "authorize=LABEL KEY" and "know=LABEL NAME KEY". Answers added. */
chore_fn account_install_chore;
/* Takes a user, a host and a port for each login to try. */
chore_fn account_prove_chore;
/* Answers removed. */
chore_fn account_undo_chore;
