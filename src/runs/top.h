/* rankrun top: a live view of one run, or off a terminal one snapshot. */
#pragma once

#include "base/error.h"
#include "job/job.h"

int top_show(const struct job *job, struct error *err);
