/* The programs that start ranks themselves. */
#pragma once

#include "job/launchers/flags.h"

struct launcher_kind {
    const char *programs;               /* between spaces */
    const char *modules;                /* for "python -m", between spaces */
    const struct launcher_flags *flags; /* NULL for rankrun itself */
    const char *verb;            /* must follow the name, unless the name ends in it; or NULL */
    const char *option;          /* what rankrun needs in the launcher's place, or NULL */
    const char *local_rank_flag; /* what the launcher adds to the program's arguments, or NULL */
    /* A launcher that sets a framework up inside the program may have to stay in the command. These
     * flags, as shell text, then tell that launcher of the other hosts. NULL for
     * other launchers. */
    const char *peer_flags;
    bool runs_python; /* the launcher's operand is a script */
    bool joins_peers; /* copies of the launcher, one on each host, can make one world */
};

/* Ends with an entry of zeros. */
extern const struct launcher_kind launcher_kinds[];
