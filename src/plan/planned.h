/* Gives a job file's ${...} the values that only the plan knows. */
#pragma once

#include "plan/plan.h"

/* Fails if some rank's values cannot be made, as for a division by zero. */
int planned_check(const struct plan *plan, struct error *err);
/* These two require that planned_check has passed. `words` is where the job's command starts. */
void planned_fill_words(const struct plan *plan, uint32_t rank, char **words);
void planned_put_variables(const struct plan *plan, uint32_t rank, struct strv *env);
/* Expands --log with rank 0's values, if the path has waited for the plan. Otherwise leaves *path
 * NULL. */
int planned_log(const struct job *job, const struct plan *plan, char **path, struct error *err);
