/* Reads a command line into a job. Parsing stops at the program, and takes no abbreviations,
 * which is why it is not getopt_long. */
#pragma once

#include "job/job.h"

/* Overwrites in `words` the values that may be secret, so that ps no longer shows them. */
int arguments_parse(char **words, struct job *job, struct error *err);
