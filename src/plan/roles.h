/* Plans the roles of a job together, so that no role has another's cores or devices. Each role is
 * first drafted on whole hosts, which settles its ranks and devices. The cores are then divided.
 * Last, each role is planned anew as if the hosts had only that role's cores. */
#pragma once

#include "plan/plan.h"

/* Fills in a plan for each input. After a failure, all the plans are NULL. */
int roles_plan(const struct plan_input *inputs, size_t count, struct plan **plans,
               struct error *err);
