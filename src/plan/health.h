/* Judges the state of a host's GPUs and InfiniBand ports. No I/O.
 *
 * A state is JSON, as machine/health_state.h describes it, or NULL where nothing could be read.
 * `first` is the same host's state at its first attempt in the run, or NULL during that attempt. */
#pragma once

#include "job/job.h"
#include "plan/facts.h"

/* Whether a GPU holds memory that it did not hold at first, and that belongs to no process. */
bool health_awaits_memory(const char *state, const char *first);

/* Both are NULL for a sound host. The caller frees them. */
struct health_verdict {
    char *fault;
    char *warning; /* of a fault in a GPU that the job may not be using */
};

/* Judges only the devices that the plan would give to `ranks` ranks. With 0, judges all the job's
 * devices on the host. */
struct health_verdict health_judge(const struct job *job, const struct host_facts *facts,
                                   const char *first, size_t ranks);
