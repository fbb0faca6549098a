/* rankrun ps */
#pragma once

#include "base/buffer.h"
#include "job/command_flags.h"
#include "job/job.h"

/* Returns the exit status or -1. The error is set unless the result is 0. */
int listing_make(const struct job *job, const struct command_flags *flags, struct buffer *result,
                 struct error *err);
