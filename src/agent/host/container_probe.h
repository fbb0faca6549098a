/* The script with which a container is tried, and what its output says. */
#pragma once

#include "base/strv.h"

/* Forced into the container, to show that variables arrive. */
#define CONTAINER_PROBE_VARIABLE "RANKRUN_CONTAINER"

struct container_probe {
    enum {
        CONTAINER_PROBE_NEVER_RAN,
        CONTAINER_PROBE_NO_VARIABLES,
        CONTAINER_PROBE_NO_VENV,
        CONTAINER_PROBE_MISSING,
        CONTAINER_PROBE_NO_SCRIPT,
        CONTAINER_PROBE_DENIED,
        CONTAINER_PROBE_FOUND,
    } finding;
    const char *program;    /* which of the names was found */
    const char *library;    /* the MPI that it is linked with, or NULL */
    const char *image_file; /* that Apptainer has run, or NULL */
    bool cannot_mount;      /* Apptainer has said that it cannot mount the image */
    bool has_user_namespace;
    struct strv env; /* inside */
};

/* The caller then adds the names that the program may have. `script` and `venv` may be NULL. */
void container_probe_add_command(struct strv *argv, const char *script, const char *venv);
/* The caller frees `env`, into which the other strings point. */
struct container_probe container_probe_read(const char *output);
