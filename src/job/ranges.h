/* Slurm's range syntax: r[1-2]n[01-04,9]. The low bound's width sets the padding. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* Adds the names that one pattern stands for. They are counted first, so a pattern with more
 * than MAX_HOSTS names costs no memory. */
int ranges_expand(const char *pattern, struct strv *names, struct error *err);
/* Writes names back as ranges where neighbours allow it: "n[1-3],login". The caller frees it. */
char *ranges_fold(const struct strv *names);
