/* What became of the ranks that a verdict does not name. */
#pragma once

#include "record/verdict.h"

/* Appends a line for each fate. */
void fates_add_others(struct buffer *out, size_t named, const struct verdict *verdict,
                      const struct evidence *evidence);
/* In a stopped run, a rank that ended of something other than the signal may have failed to save.
 * Appends a line about the first, and returns it, or NOBODY. */
size_t fates_name_failed_saver(struct buffer *out, const struct verdict *verdict,
                               const struct evidence *evidence);
