/* The remote operations with which trust works on the user's account on a host. */
#pragma once

#include "prepare/remote_ops.h"

/* Makes a key if there is none. Answers key, made, user, the address and port at which it was
 * reached, and each host_key. */
remote_op_fn account_describe_remote_op;
/* Takes words "label=LABEL", which is this host's, "authorize=LABEL KEY" and "know=LABEL NAME KEY".
 * Answers added. */
remote_op_fn account_install_remote_op;
/* Takes a user, a host and a port for each login to try. */
remote_op_fn account_prove_remote_op;
/* Takes the labels and names of all hosts that are undone. Answers `removed`; `key`, the path of a
 * key that trust made and leaves; and `kept_for`, the other hosts that share this home. */
remote_op_fn account_undo_remote_op;
