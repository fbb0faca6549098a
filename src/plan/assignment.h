/* Which of the job's devices on a host its ranks own. */
#pragma once

#include "plan/devices.h"

/* Fails if the ranks need more devices than there are. If the ranks need fewer and no option or
 * variable gave an order, the devices nearest to the allowed cores move to the front. */
int devices_assign(const struct job *job, const struct hardware *hardware, uint32_t rank_count,
                   struct job_devices *devices, struct error *err);
