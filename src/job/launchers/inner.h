/* Refuses a job whose program is a launcher, as each rank would start a job of its own. */
#pragma once

#include "job/launchers/retype.h"

/* Checks the roles too. `typed` is NULL for a job that is not as it was typed, such as a sweep's
 * case. */
int inner_launcher_check(const struct job *job, const struct typed *typed, bool in_allocation,
                         struct error *err);
/* `words` are those of a launcher that a rank has started. Returns advice on what to run instead,
 * which the caller frees. */
char *inner_launcher_advise(const struct strv *words);
