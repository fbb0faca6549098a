/* Bounds on a job. They exist so that a typing mistake is refused instead of attempted. */
#pragma once

#include "base/duration.h"

#define NO_RANK UINT32_MAX
/* How long after the grace period an agent may take to end its ranks. The agent gives up on an
 * unkillable process a little sooner. */
#define CLEARING_TIME (10 * SECOND)

enum {
    MAX_HOSTS = 65536,
    MAX_RANKS = 1048576,
    MAX_RANKS_PER_HOST = 4096,
    MAX_COLON_SLOTS = 1024, /* above this, the N of host:N is far likelier an ssh port */
    MAX_PER_RANK = 4096,    /* of cores, threads or devices */
    MAX_HOST_NAME = 255,
    MAX_HOSTFILE_BYTES = 64 << 20,
    MAX_PORT = 65535,
    MAX_REPEATS = 10000,
    MAX_CASES = 10000,
    MAX_FILE_VARIABLES = 10000,
    MAX_RESTARTS = 1000000,
    MAX_TAIL = 1000000000,
    SMALLEST_LOG_LIMIT = 10000,
};

/* In place of the index of a rank, an agent or a role. */
#define NOBODY SIZE_MAX
