/* A job with a few more --set, as each case of a sweep is. */
#pragma once

#include "job/config/config.h"

struct variant {
    struct job job;
    char *run_id;
    struct job_config config; /* all but the added settings is borrowed */
    size_t borrowed_count;
};

/* Composes a job to run from the config and operands of `original`, plus the assignments. The
 * variant must not move in memory, and is to be freed even after a failure. */
int variant_compose(struct variant *variant, const struct job *original,
                    const struct strv *assignments, const char *run_id, struct error *err);
void variant_free(struct variant *variant);
