/* The agent: rankrun on a host, as the parent of ranks. Its link is its standard streams. */
#pragma once

#include "link/cipher.h"

/* Takes over `cipher`, which is NULL for an unencrypted link. Returns the exit status.
 * `step_input` is what srun has given as standard input, or -1. */
int agent_run(struct cipher *cipher, int step_input);
