/* The variables that the plan gives a rank. */
#pragma once

#include "plan/plan.h"

/* Derived variables only fill gaps, so agents report which of these are set. Ends with NULL. */
extern const char *const derivable_variables[];

/* Adds the rank's identity, and the derived variables that the user left open. */
void rank_env_add(const struct plan *plan, uint32_t rank, struct strv *env);
