/* Turns sweeps, runs and logs into tables and plots. */
#pragma once

#include "base/buffer.h"
#include "job/command_flags.h"
#include "job/job.h"

/* Finds what is wrong with the options, so that a sweep need not end on it. */
int report_check(const struct job *job, const struct report_flags *flags, struct error *err);

/* Writes the job's output files, and adds what is to be printed. Returns the exit status or -1. The
 * error is set unless the result is 0. Sets *failed to the number of runs that count in
 * no figure. */
int report_make(const struct job *job, const struct report_flags *flags, const struct strv *paths,
                struct buffer *result, size_t *failed, struct error *err);
