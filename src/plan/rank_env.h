/* The variables that the plan gives a rank. */
#pragma once

#include "plan/plan.h"

/* The variables that the plan reads, or sets only where they are unset. Agents report their values.
 * Ends with NULL. */
extern const char *const watched_variables[];

/* Adds the rank's identity, and the derived variables that the user left open. */
void rank_env_add(const struct plan *plan, uint32_t rank, struct strv *env);
