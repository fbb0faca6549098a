/* rankrun wait, and the wait of a detached run that Slurm has queued. */
#pragma once

#include "base/buffer.h"
#include "job/command_flags.h"
#include "job/job.h"
#include "runs/registry.h"

/* Returns the run's exit status, or -1 with the error set. */
int waiting_wait(const struct job *job, const struct command_flags *flags, struct buffer *result,
                 struct error *err);
/* Returns 0 once the run's ranks have started. Otherwise returns the status, or -1 with the error
 * set. Ctrl-C stops the run. */
int waiting_await_start(const char *directory, struct error *err);
/* The exit status that stands for a run that is over, with the reason in `err`; -1 if it has no end
 * on record. */
int waiting_status(const struct known_run *run, struct error *err);
