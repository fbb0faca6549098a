/* Finds settings that are valid, but are probably mistakes. */
#pragma once

#include "job/job.h"

/* Takes the composed top-level job, not a role. */
int config_lint_check(struct job *job, struct error *err);
