/* What stands in ${...}: a name, or integer arithmetic on names. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* The result of looking up or evaluating something that only the plan will tell. */
enum { FORMULA_LATER = 1 };

struct formula_scope {
    /* Returns 0 and a value that the caller frees, or FORMULA_LATER, or -1 with the error set. */
    int (*look_up)(void *context, const char *name, char **value, struct error *err);
    void *context;
};

/* Returns the same results as `look_up`. */
int formula_evaluate(const char *formula, struct formula_scope scope, char **value,
                     struct error *err);
