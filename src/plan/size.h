/* How many ranks go on each host. */
#pragma once

#include "job/hosts.h"
#include "job/job.h"

/* Fills one count per host. */
int size_count_ranks(const struct job *job, const struct hosts *hosts, uint32_t *counts,
                     struct error *err);
/* Drops the hosts that would get no rank, so that they are never contacted. */
int size_choose_hosts(const struct job *job, struct hosts *hosts, struct error *err);
