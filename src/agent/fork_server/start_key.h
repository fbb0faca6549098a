/* Decides whether a rank, started plainly, would have made the same imports as a fork server. */
#pragma once

#include "base/numbers.h"
#include "base/strv.h"

/* How a Python is started. All borrowed. */
struct start_key {
    const struct strv *argv;
    const struct strv *env;
    const struct numbers *cpus; /* none: unbound */
};

/* What a server reports once it has imported. */
struct imports {
    size_t argument_count;  /* the last words, which are the program's and not Python's */
    struct strv names_read; /* as NAME=, the variables whose values the imports keep */
};

/* Whether the variable is one of rankrun's that tell ranks and attempts apart. Ranks that
 * differ only in these may share a server, unless the imports keep such a value. */
bool start_key_is_identity(const char *entry);
extern const char *const start_key_identity_names[];
/* Whether the server can fork the rank. While the server is importing, `imports` is NULL, and the
 * answer assumes that the imports keep nothing. */
bool start_key_matches(struct start_key server, const struct imports *imports,
                       struct start_key rank);
/* The rank's NAME=VALUE that the imports keep with another value. NULL if there is none, or if the
 * server would not suit the rank anyway. */
const char *start_key_find_obstacle(struct start_key server, const struct imports *imports,
                                    struct start_key rank);
bool start_key_has_same_cpus(struct start_key server, struct start_key rank);
