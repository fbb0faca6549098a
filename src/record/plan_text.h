/* The plan for people. */
#pragma once

#include "plan/plan.h"

/* The caller frees it. */
char *plan_text(const struct plan *plan, const char *engine, const struct strv *engine_command);
