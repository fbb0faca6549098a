/* The plan for people. */
#pragma once

#include "plan/plan.h"
#include "record/plan_heading.h"

/* The caller frees it. */
char *plan_text(const struct plan *plan, const struct plan_heading *heading);
