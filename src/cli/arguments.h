/* Reads a command line into a job. Parsing stops at the program, and takes no abbreviations,
 * which is why it is not getopt_long. */
#pragma once

#include "job/config/config.h"
#include "job/job.h"

struct arguments {
    struct job job; /* the caller initialises it; it gets what the flags alone say */
    struct command_flags flags;
    struct job_config config; /* the same flags as settings, to be merged with a job file */
    bool has_dashes;          /* the operands follow "--" or a module */
};

/* Overwrites in `words` the values that may be secret, so that ps no longer shows them. */
int arguments_parse(char **words, struct arguments *arguments, struct error *err);
