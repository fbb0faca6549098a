/* Takes the job as far as a run would go without starting the program: through the proof of the
 * network, the plan and, where there is one, MPI's launcher. */
#pragma once

#include "control/deep_check.h"
#include "plan/findings.h"

/* Adds the launcher's command line to `engine_command`. If `deep` is not NULL and planning
 * succeeds, *deep gets a deep check for the plan. */
void dry_launch_perform(const struct run_spec *spec, struct findings *findings,
                        struct strv *engine_command, struct deep_check **deep);
