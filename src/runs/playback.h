/* rankrun logs and attach */
#pragma once

#include "job/command_flags.h"
#include "job/job.h"

/* Prints as it reads. Returns 0, the status of a run that it has followed to the end, or -1 with
 * the error set. */
int playback_print(const struct job *job, const struct command_flags *flags, struct error *err);
/* Follows the run from its latest lines on, and takes standard input to a rank's debugger. */
int playback_attach(const struct job *job, const struct command_flags *flags, struct error *err);
