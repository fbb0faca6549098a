/* Plans the roles of a job together, so that none has another's cores or devices.
 *
 * Each is drafted in turn on whole hosts, which settles its ranks and devices. The cores are then
 * divided, and each is planned anew as if the hosts had only its own. */
#pragma once

#include "plan/plan.h"

/* Fills in a plan for each input, or none. One input is simply planned. */
int roles_plan(const struct plan_input *inputs, size_t count, struct plan **plans,
               struct error *err);
