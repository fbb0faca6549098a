/* Reads a host's hardware: hwloc for the layout, the drivers' own files for accelerators. hwloc is
 * configured through HWLOC_ variables, so both calls change this process's environment. */
#pragma once

#include "base/error.h"
#include "plan/hardware.h"

/* `env` is the job's, whose HWLOC_ variables apply. The scan for devices and cards is the slow
 * part. The hardware is to be freed even after a failure. */
int machine_read(const struct strv *env, bool with_devices, struct hardware *hardware,
                 struct error *err);
/* From what "lstopo --of xml" wrote. */
int machine_read_xml(const char *path, struct hardware *hardware, struct error *err);
