/* What the names of a log and its directories tell, as in bz128/4n8g/rn50_fp16_3.log. */
#pragma once

#include "bench/stored.h"

struct naming {
    struct extent extent;
    uint32_t batch;    /* or 0 */
    const char *dtype; /* or NULL */
    char *stem;        /* the file's name without its ending and its repeat's number */
    bool is_numbered;  /* it had such a number */
    bool is_telling;   /* the file's own name gives a size, a batch or a data type */
};

/* The innermost name counts most. The caller frees the stem. */
struct naming naming_read(const char *path);
/* The caller frees it. */
char *naming_without_size(const char *text);
bool naming_suits_log(const char *name);
/* Whether a file of this name is surely a log, and so counts as a failed run if it has
 * no figure. */
bool naming_promises_log(const char *name);
