/* The values of a job that wait for its plan. */
#pragma once

#include "job/job.h"
#include "job/recipe/lookup.h"

struct late_value {
    enum late_use { LATE_WORD, LATE_VARIABLE, LATE_LOG } use;
    size_t word; /* its place in the command */
    const struct setting *setting;
    struct need need;
};

/* A word is the next of the job's command. */
void late_add(struct job *job, enum late_use use, const struct setting *setting, struct need need);
/* Returns NULL with the error set. The caller frees it. */
char *late_expand(const struct job *job, const struct late_value *late, const struct strv *planned,
                  struct error *err);
