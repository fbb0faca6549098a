/* How each vendor's runtime is told of a rank's devices. */
#pragma once

#include "plan/plan.h"

/* Adds nothing in a CPU job. These replace inherited values, which the plan was made from. */
void device_env_add(const struct plan *plan, uint32_t rank, struct strv *env);
/* What the rank is told as LOCAL_RANK, which programs take for the index of their device. */
uint32_t device_env_local_rank(const struct plan *plan, uint32_t rank);
/* The contents of the file for --hcl-config, or NULL. The caller frees it. */
char *device_env_hcl_config(const struct plan *plan);
