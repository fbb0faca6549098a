/* Asks for the cores and memory that go with a job's GPUs.
 *
 * Unless the site has said otherwise, Slurm gives a job one core and that core's memory, however
 * many GPUs it gets. Its ranks would then take turns on that core. */
#pragma once

#include "base/strv.h"

/* What "scontrol -o show" printed. */
struct site_description {
    const char *config;
    const struct strv *partitions;
    const struct strv *nodes;
};

/* Whether these arguments for salloc or sbatch ask for GPUs. */
bool gpu_share_asks_for_gpus(const struct strv *arguments);
/* `request` is the whole command for salloc or sbatch, and `env` is that command's. Adds nothing
 * where the site cannot be asked, or would refuse the request with the addition. */
void gpu_share_add_flags(struct strv *request, const struct strv *env);
/* The decision alone: adds to `flags` --cpus-per-gpu, --mem-per-gpu, both or neither. */
void gpu_share_choose(const struct strv *request, const struct strv *env,
                      struct site_description site, struct strv *flags);
