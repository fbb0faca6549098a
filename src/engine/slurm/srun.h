/* The flags and the environment of every srun that rankrun starts. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* The path of srun, which the caller frees, or NULL with the error set. */
char *srun_find(const struct strv *env, struct error *err);
void srun_add_flags(struct strv *argv);
void srun_add_flags_but_overlap(struct strv *argv);
/* srun takes most of its options from variables too, and those of an outer step or of the job's own
 * tasks would give ours the wrong shape. Ranks get the caller's variables over the link. */
void srun_clean_env(struct strv *env);
