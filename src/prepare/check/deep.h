/* check --deep: runs the deep check, and turns its verdicts into findings. */
#pragma once

#include "control/deep_check.h"
#include "plan/findings.h"

/* Returns the signal that has stopped the check, or 0. */
int deep_perform(struct deep_check *check, struct findings *findings);
