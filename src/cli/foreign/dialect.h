/* Another launcher's command line, read as Python's argparse would, and turned into rankrun's. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

#include <stdint.h>

struct foreign_flag {
    const char *names;   /* between spaces. The last, less its dashes, is its key */
    const char *refusal; /* why it cannot be honoured, and what to do; or NULL */
    const char *key;     /* if it sets another flag's */
    const char *fixed;   /* the value that it sets; NULL if it takes one */
    const char *choices; /* between spaces, in any case; NULL if it takes any value */
    bool may_be_empty;
    bool accumulates; /* repeated values are joined by commas */
};

struct translation {
    const struct strv *env; /* the caller's */
    struct strv settings;   /* KEY=VALUE */
    struct strv operands;
    struct strv words; /* for "rankrun run" */
    struct error *err;
    bool names_run_directory;
    bool has_bad_value; /* that one of rankrun's options refuses; the error says which */
};

struct dialect {
    const char *name;
    const struct foreign_flag *flags; /* the last has no names */
    const char *variable_prefix;      /* of those that give defaults, or NULL */
    int (*translate)(struct translation *translation);
};

extern const struct dialect dialect_torchrun;
extern const struct dialect dialect_horovodrun;
extern const struct dialect dialect_deepspeed;

/* NULL if there is none of that name. */
const struct dialect *dialect_find(const char *name);
/* Fills in the settings and the operands. Every dialect has the keys "help" and "explain". */
int dialect_read(const struct dialect *dialect, char *const *words,
                 struct translation *translation);
