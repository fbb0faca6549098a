/* What a plan allows but the user may not intend. Each comes once, however many hosts it is true
 * of. */
#pragma once

#include "plan/plan.h"

void warnings_add(const struct plan *plan, struct strv *warnings);
