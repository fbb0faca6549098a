/* Reads GPUs in Slurm's lists of generic resources, such as "gpu:a100:4(S:0-1),nvme:1". */
#pragma once

#include "base/mem.h"

#include <stdint.h>

/* The next entry for GPUs in `list`, at or after `from`; or NULL. */
const char *gres_find_gpu(const char *list, const char *from);
/* The type in "gpu:a100:4" or "a100:4", or "". The caller frees it. */
NEVER_NULL char *gres_read_gpu_type(const char *gpus);
/* Counts all GPUs in a line of "scontrol show node". It is 0 if a type is wanted, and none
 * has it. */
uint64_t gres_count_node_gpus(const char *node, const char *wanted_type);
