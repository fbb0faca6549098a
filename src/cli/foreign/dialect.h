/* Another launcher's command line, read as that launcher would read it, and turned
 * into rankrun's. */
#pragma once

#include "base/error.h"
#include "job/launchers/flags.h"

#include <stdint.h>

struct translation {
    const struct strv *env; /* the caller's */
    struct strv own;        /* rankrun's options before the launcher, as OPTION=VALUE */
    const char *python;     /* the Python that the line names, or NULL */
    bool chooses_hosts;     /* rankrun starts all hosts, so the line is run only once */
    struct strv settings;   /* KEY=VALUE */
    struct strv operands;
    struct strv words;    /* rankrun's options for what the line asks */
    struct strv defaults; /* OPTION=VALUE for each default that differs from rankrun's */
    struct strv program;  /* "--" or "-m", and what follows */
    struct error *err;
    bool names_run_directory;
    bool has_bad_value; /* an option of rankrun has refused a value; see `err` */
};

struct dialect {
    const char *name;
    const char *programs;   /* between spaces, like the next */
    const char *modules;    /* for "python -m" */
    const char *subcommand; /* must follow the name, unless the name ends in it; or NULL */
    const struct launcher_flags *flags;
    const char *variable_prefix; /* of the variables that stand in for flags, or NULL */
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
const char *dialect_flag_key(const struct launcher_flag *flag);
/* The key in capitals after the prefix. The caller frees it. */
NEVER_NULL char *dialect_name_variable(const char *prefix, const struct launcher_flag *flag);
