/* DeepSpeed's choice of hosts and GPUs. */
#pragma once

#include "job/hosts.h"

#include <stdint.h>

struct deepspeed_choice {
    const char *include; /* "" if not given, like the next */
    const char *exclude;
    uint32_t most_hosts; /* 0 for all, like the next */
    uint32_t slots;
};

/* Adds NAME:SLOTS for each chosen host to `entries`, and sets *devices, which the caller frees, to
 * the list of GPUs that serves them all. */
int deepspeed_choose(const struct hosts *hosts, struct deepspeed_choice choice,
                     struct strv *entries, char **devices, struct error *err);
