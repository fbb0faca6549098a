/* Plans every case on its hosts before any is run, and enters it in the ledger. */
#pragma once

#include "bench/sweep/stint.h"

/* Returns as mission_prepare does. */
int planning_plan_cases(struct stint *stint, struct error *err);
