/* Records the hardware and the versions that a sweep runs on. */
#pragma once

#include "bench/sweep/sweep_file.h"
#include "control/run_spec.h"

/* Asks the run spec's hosts, unless all were asked before with the same environment. `asked`
 * remembers those. Fails if a host's software is not what the sweep file says. Returns as
 * run_spec_prepare does. */
int inventory_take(struct sweep_file *sweep_file, const struct run_spec *spec, struct strv *asked,
                   struct error *err);
