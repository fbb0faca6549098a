/* Reads what a host's drivers say of their devices' health. Nothing is run on a device. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

/* Appends a JSON object, or nothing on a host with neither GPUs nor ports. It may block.
 *
 *   ports   for each InfiniBand port, as in "mlx5_0/1", whether it is active
 *   gpus    for each NVIDIA GPU `number`, and those that can be read of `uuid`, `is_lost`,
 *           `recovery_action`, `uncorrected_errors`, `used_mb` and `is_in_use` */
void health_state_read(bool with_gpus, struct buffer *out);
