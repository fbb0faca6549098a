/* Looks at the living ranks for the controller: their state, their use of the host,
 * their stacks. */
#pragma once

#include "agent/ranks/ranks.h"

struct inspection;

struct inspection *inspection_create(struct channel *channel, struct ranks *ranks);
void inspection_destroy(struct inspection *inspection);

/* The answer goes to the channel. An inspection that is under way is cancelled. */
void inspection_begin(struct inspection *inspection, const struct exec_env *exec_env,
                      struct inspect request);
/* From here on, the first host asks NCCL's RAS port for progress, until a Python hook has reported
 * some. */
void inspection_schedule_ras_poll(struct inspection *inspection, const struct exec_env *exec_env);
void inspection_cancel(struct inspection *inspection);
