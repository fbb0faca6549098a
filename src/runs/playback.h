/* rankrun logs */
#pragma once

#include "job/job.h"

/* Prints as it reads. Returns 0, or -1 with the error set. */
int playback_print(const struct job *job, struct error *err);
