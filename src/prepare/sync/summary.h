/* Says what a sync has done with one directory. */
#pragma once

#include "prepare/sync/transfer.h"

#include <jansson.h>

struct sync_summary {
    struct buffer text;
    json_t *entries;
    char **problems; /* one per host, of all directories */
};

/* `sharers` has, for each host, whose directory it shares, or NULL. */
void summary_add(struct sync_summary *summary, const struct crew *crew, const char *path,
                 const struct transfer *transfers, const char *const *sharers);
