/* Warnings of what a plan allows but the user may not intend. Each warning comes once, however many
 * hosts it applies to. */
#pragma once

#include "plan/plan.h"

void warnings_add(const struct plan *plan, struct strv *warnings);
