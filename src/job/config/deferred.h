/* The values of a job that wait for its plan. */
#pragma once

#include "job/config/lookup.h"
#include "job/job.h"

struct deferred_value {
    enum deferred_use { DEFERRED_WORD, DEFERRED_VARIABLE, DEFERRED_LOG } use;
    size_t word; /* its place in the command */
    const struct setting *setting;
    struct expand_options how;
};

/* Call this before adding a DEFERRED_WORD to the job's command, because the command's length gives
 * the word's place. */
void deferred_add(struct job *job, enum deferred_use use, const struct setting *setting,
                  struct expand_options how);
/* Returns NULL with the error set. The caller frees it. */
char *deferred_expand(const struct job *job, const struct deferred_value *deferred,
                      const struct strv *planned, struct error *err);
