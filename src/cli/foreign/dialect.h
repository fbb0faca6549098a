/* Another launcher's command line, read as that launcher would read it, and turned into rankrun's.
 */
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
    /* For a flag that the launcher passes on as a variable: */
    const char *variable; /* if empty or ending in "_", the key follows in capitals */
    const char *preset;   /* the value without the flag, or NULL */
    const char *needs;    /* the setting without which there is no variable, or NULL */
    bool may_be_empty;
    bool accumulates; /* repeated values are joined by commas */
    bool repeats;     /* each value is a setting of its own, and may be secret */
    bool takes_pair;  /* NAME VALUE, which is kept as NAME=VALUE */
};

struct translation {
    const struct strv *env; /* the caller's */
    struct strv own;        /* rankrun's options before the launcher, as OPTION=VALUE */
    const char *python;     /* that the line names, or NULL */
    bool chooses_hosts;     /* rankrun does, so the line is not started once on each host */
    struct strv settings;   /* KEY=VALUE */
    struct strv operands;
    struct strv words;    /* rankrun's options for what the line asks */
    struct strv defaults; /* OPTION=VALUE for what the launcher does unasked, unlike rankrun */
    struct strv program;  /* "--" or "-m", and what follows */
    struct error *err;
    bool names_run_directory;
    bool has_bad_value; /* that one of rankrun's options refuses; the error says which */
};

struct dialect {
    const char *name;
    const char *programs;             /* between spaces, like the next */
    const char *modules;              /* for "python -m" */
    const char *subcommand;           /* that follows a name which does not end in it, or NULL */
    const struct foreign_flag *flags; /* the last has no names */
    const struct foreign_flag *more_flags; /* likewise, or NULL */
    const char *variable_prefix;           /* of those that give defaults, or NULL */
    bool has_one_dash; /* a flag may have a second dash, and cannot be abbreviated */
    int (*translate)(struct translation *translation);
};

extern const struct dialect dialect_torchrun;
extern const struct dialect dialect_torch_launch;
extern const struct dialect dialect_accelerate;
extern const struct dialect dialect_horovodrun;
extern const struct dialect dialect_deepspeed;
extern const struct dialect dialect_mpirun;

/* By the name of a program. NULL if there is none. */
const struct dialect *dialect_find(const char *name);

struct foreign_line {
    const struct dialect *dialect; /* NULL if the words begin with no launcher */
    const char *path;              /* of the launcher's program, or NULL for a module */
    const char *python;            /* that runs the module, or NULL */
    char **words;                  /* after the launcher's name */
};

struct foreign_line dialect_find_line(char **words);
/* Fills in the settings and the operands. Every dialect has the keys "help" and "explain".
 * Overwrites in `words` the values that may be secret, so that ps no longer shows them. */
int dialect_read(const struct dialect *dialect, char *const *words,
                 struct translation *translation);
/* `choices` stand between spaces, and match in any case. */
bool dialect_is_choice(const char *value, const char *choices);
const char *dialect_flag_key(const struct foreign_flag *flag);
/* The key in capitals after the prefix. The caller frees it. */
NEVER_NULL char *dialect_name_variable(const char *prefix, const struct foreign_flag *flag);
