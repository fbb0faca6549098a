/* Gives a job file's ${...} the values that only the plan knows. */
#pragma once

#include "plan/plan.h"

/* Fails if some rank's values cannot be made, as for a division by zero. */
int planned_check(const struct plan *plan, struct error *err);
/* These two follow a check. `words` is where the job's command starts. */
void planned_fill_words(const struct plan *plan, uint32_t rank, char **words);
void planned_put_variables(const struct plan *plan, uint32_t rank, struct strv *env);
/* The whole job's log, if that has waited for the plan; it takes the first rank's values. Leaves
 * *path NULL if not. */
int planned_log(const struct job *job, const struct plan *plan, char **path, struct error *err);
