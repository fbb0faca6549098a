/* Gathers a job's hosts from its options. */
#pragma once

#include "job/hosts.h"
#include "job/job.h"

/* With no host option, the list is `this_host` alone. */
int roster_gather(const struct job *job, const char *this_host, struct hosts *hosts,
                  struct strv *warnings, struct error *err);
