/* What rankrun does under --engine join on every host but the first. */
#pragma once

#include "job/job.h"

/* Returns the job's exit status, or -1. The error is set unless the result is 0. */
int peer_attend(const struct job *job, struct error *err);
