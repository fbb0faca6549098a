/* The few calls of NVIDIA's management library that rankrun makes. The library is loaded only when
 * needed. */
#pragma once

#include "base/buffer.h"
#include "machine/accelerators.h"

#include <jansson.h>

/* For where NVIDIA's driver has no files in /proc, as under WSL and gVisor, or none yet in /dev. */
void nvml_list_gpus(struct found_devices *found_devices);
/* Appends an object for each GPU that may be opened, as health_state.h describes. It may block. */
void nvml_read_health(json_t *gpus);
/* Adds words such as "to 600 of 1980 MHz, by its temperature", if that GPU runs below its clock for
 * a reason other than idleness. It may block. */
void nvml_describe_slowdown(const char *uuid, struct buffer *out);
