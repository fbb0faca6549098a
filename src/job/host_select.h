/* Gathers a job's hosts: from the options, else from the allocation, else `this_host` alone. */
#pragma once

#include "job/allocation.h"
#include "job/job.h"

/* The start of the warning about a name in --exclude that is not among the hosts. */
#define HOST_SELECT_UNKNOWN_EXCLUSION "--exclude names "

/* A host that the options name, and that is in the Slurm allocation, gets its `place` and `cpus`
 * too. */
int host_select_gather(const struct job *job, const struct allocation *allocation,
                       const char *this_host, struct hosts *hosts, struct strv *warnings,
                       struct error *err);
/* The hosts that --exclude names. */
int host_select_read_excluded(const struct job *job, struct hosts *hosts, struct error *err);
