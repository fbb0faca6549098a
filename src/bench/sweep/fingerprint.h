/* Digests by which a sweep knows its job again. */
#pragma once

#include "job/config/config.h"

#include <jansson.h>

/* An object with a digest for each part of the job that could change its speed. */
json_t *fingerprint_job(const struct job *job);
/* The parts that differ, between commas; or NULL. The caller frees it. */
char *fingerprint_difference(json_t *a, json_t *b);
/* A digest of the working directory, and of the flags that define the job and the cases. The caller
 * frees the digest. */
char *fingerprint_command(const struct job *sweep);
