/* Applies --exclude, which may call a host by another name than the job's lists do. */
#pragma once

#include "job/hosts.h"

/* Drops the hosts that `unwanted` names, by name or by address. Adds to `unknown` the names that
 * match no host. An unknown name that does not resolve is also added to `misspelt`. */
void exclusion_apply(struct hosts *hosts, const struct hosts *unwanted, struct strv *unknown,
                     struct strv *misspelt);
