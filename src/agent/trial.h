/* The script with which a container is tried, and what its output says. */
#pragma once

#include "base/strv.h"

#include <stdbool.h>

/* Forced into the container, to show that variables arrive. */
#define TRIAL_VARIABLE "RANKRUN_CONTAINER"

struct trial {
    enum {
        TRIAL_NEVER_RAN,
        TRIAL_NO_VARIABLES,
        TRIAL_NO_VENV,
        TRIAL_MISSING,
        TRIAL_NO_SCRIPT,
        TRIAL_DENIED,
        TRIAL_FOUND,
    } finding;
    const char *program; /* which of the names was found */
    const char *library; /* the MPI that it is linked with, or NULL */
    bool has_user_namespace;
    struct strv env; /* inside */
};

/* The names that the program may have are to follow. `script` and `venv` may be NULL. */
void trial_add_command(struct strv *argv, const char *script, const char *venv);
/* The caller frees `env`, into which the other strings point. */
struct trial trial_read(const char *output);
