/* How each vendor's runtime is told of a rank's devices. */
#pragma once

#include "plan/plan.h"

/* Adds nothing in a CPU job. The variables replace the inherited ones, which the plan has taken
 * into account. */
void device_env_add(const struct plan *plan, uint32_t rank, struct strv *env);
/* What the rank is told as LOCAL_RANK, which programs take for the index of their device. */
uint32_t device_env_local_rank(const struct plan *plan, uint32_t rank);
/* How many devices the rank's runtime sees. The runtime numbers them from 0. */
size_t device_env_count_visible(const struct plan *plan, uint32_t rank);
/* Adds an entry such as NAME=2,3. */
void device_env_add_indices(struct strv *env, const char *name, size_t first, size_t count);
/* The contents of the file for --hcl-config, or NULL. The caller frees it. */
char *device_env_hcl_config(const struct plan *plan);
/* The variables that show one process the GPUs of all the host's ranks. */
void device_env_add_of_host(const struct plan *plan, uint32_t host, struct strv *env);
