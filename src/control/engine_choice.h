/* Turns --engine into an engine and a launcher. The engine starts the agents. Where ranks need
 * MPI's start-up, the launcher provides that. The user knows the pair by the launcher's name. */
#pragma once

#include "engine/engine.h"
#include "job/allocation.h"
#include "mpi/launcher.h"

struct choice {
    const struct engine *engine;
    const struct launcher *launcher; /* or NULL */
    char *reason;                    /* to follow the name and a comma; the caller frees it */
};

int choice_make(const struct job *job, const struct hosts *hosts,
                const struct allocation *allocation, struct choice *choice, struct error *err);
