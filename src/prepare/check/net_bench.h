/* The remote operations that measure the network between hosts. A target is three words: the token
 * that its listener demands, its address and its port. */
#pragma once

#include "prepare/remote_ops.h"

/* Takes a token, and leaves a listener running until the agent ends it. Answers port. */
remote_op_fn net_bench_listen_remote_op;
/* Takes targets. Answers a `link` for each: the round trip and the lead of the target's clock in
 * microseconds, or "!" and the problem. A target with an empty token is only connected to. */
remote_op_fn net_bench_reach_remote_op;
/* Takes one target. Answers rate in bytes a second, mtu, and drops if packets of that
 * size vanish. */
remote_op_fn net_bench_load_remote_op;
