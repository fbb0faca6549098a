/* What makes two runs the same job, whose speeds may be averaged. */
#pragma once

#include "job/options.h"

bool identity_counts_option(const struct option *option);
/* Whether the option of this name says only how large the job is, or where it runs. */
bool identity_is_size(const char *name);

/* Adds a text to the digest of a part. `parts` has NAME=DIGEST for each. */
void identity_add(struct strv *parts, const char *name, const char *text);
/* Adds the job's options, parameters and command. */
void identity_add_job(struct strv *parts, const struct job *job);
/* One digest of all the job's parts except its size. The caller frees the digest. */
char *identity_digest(const struct job *job);
