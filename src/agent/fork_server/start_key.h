/* Decides whether a rank, started plainly, would have imported as a given parent has. */
#pragma once

#include "base/numbers.h"
#include "base/strv.h"

/* How a Python is started. All borrowed. */
struct start_key {
    const struct strv *argv;
    const struct strv *env;
    const struct numbers *cpus; /* none: unbound */
};

/* What a parent reports once it has imported. */
struct imports {
    size_t argument_count; /* the last words, which are the program's and not Python's */
    struct strv names_read;
};

/* Whether the variable is one of rankrun's that tell ranks and attempts apart. No library reads
 * these as it loads, and Python code that does is seen doing so. */
bool start_key_is_identity(const char *entry);
extern const char *const start_key_identity_names[];
/* While the parent is importing, `imports` is NULL, and the answer is whether it may turn out so.
 */
bool start_key_matches(struct start_key server, const struct imports *imports,
                       struct start_key rank);
/* The entry of the rank's that keeps it from this parent only as the imports read it, or NULL. */
const char *start_key_find_obstacle(struct start_key server, const struct imports *imports,
                                    struct start_key rank);
bool start_key_has_same_cpus(struct start_key server, struct start_key rank);
