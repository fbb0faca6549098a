/* Finds the job's environment on this machine, in which MPI's launcher is looked up and run:
 * "module load" may be what provides it. Where no host of the job is this machine, a local agent
 * runs the setup here, while the hosts run theirs. */
#pragma once

#include "control/fleet.h"

struct scout {
    void (*found)(void *context);
    void *context;

    bool has_reported;
    struct strv env;
    char *problem; /* why it is only the caller's own, or NULL */
    struct fleet *fleet;
    struct hosts here;
    const struct briefing *briefing;
};

/* The first two fields are filled in, and the others zero. The request's hosts are ignored. */
void scout_start(struct scout *scout, struct engine_request request, struct console *console,
                 const struct briefing *briefing);
/* For when an agent of the job has reported it instead. Takes over the list. */
void scout_adopt(struct scout *scout, struct strv *env);
void scout_child_ended(struct scout *scout, pid_t pid, int wait_status);
void scout_dismiss(struct scout *scout);
bool scout_has_finished(const struct scout *scout);
void scout_free(struct scout *scout);
