/* Decides whether a rank, started plainly, would have imported as a given parent has. */
#pragma once

#include "base/numbers.h"
#include "base/strv.h"

/* How a Python is started. All borrowed. */
struct outset {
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
bool likeness_is_identity(const char *entry);
/* While the parent is importing, `imports` is NULL, and the answer is whether it may turn out so.
 */
bool likeness_holds(struct outset parent, const struct imports *imports, struct outset rank);
/* The entry of the rank's that keeps it from this parent only as the imports read it, or NULL. */
const char *likeness_find_obstacle(struct outset parent, const struct imports *imports,
                                   struct outset rank);
bool likeness_has_same_cpus(struct outset parent, struct outset rank);
