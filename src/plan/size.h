/* How many ranks go on each host. */
#pragma once

#include "job/hosts.h"
#include "job/job.h"

struct host_room {
    uint32_t sockets;
    uint32_t device_ranks; /* how many ranks the accelerators suffice for; 0 in a CPU job */
};

/* Fails if the options contradict each other, whatever the hosts. */
int size_check_options(const struct job *job, struct error *err);
/* Fills one count per host. Hosts that get no rank come last, once size_choose_hosts has run. */
int size_count_ranks(const struct job *job, const struct hosts *hosts,
                     const struct host_room *rooms, uint32_t *counts, struct error *err);
/* Drops the hosts that will get no rank whatever their hardware, so that those are never contacted.
 * `allocation` names the allocation that the hosts come from, or is NULL. */
int size_choose_hosts(const struct job *job, struct hosts *hosts, const char *allocation,
                      struct error *err);
/* Where a host's count comes from, in words. */
const char *size_source(const struct job *job, const struct host *host,
                        const struct host_room *room, uint32_t count);
