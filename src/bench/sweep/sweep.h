/* rankrun bench: runs every case a number of times, and reports. */
#pragma once

#include "base/buffer.h"
#include "control/submission.h"
#include "job/command_flags.h"

/* `words` are the command line's, after "bench". Returns the exit status or -1. The error is set
 * unless the result is 0. */
int sweep_run(const struct job *sweep, const struct command_flags *flags, const struct strv *words,
              struct buffer *result, struct error *err);
/* Plans the sweep's allocation, and queues it with Slurm. */
int sweep_submit(struct submission *submission, const struct job *sweep,
                 const struct command_flags *flags, struct strv *words, struct error *err);
