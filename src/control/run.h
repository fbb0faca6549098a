/* The controller of a run. It carries inputs to the supervisor, and performs the supervisor's
 * actions. What happens is published as events (output/events.h). */
#pragma once

#include "control/launch.h"
#include "control/slurm_run.h"

struct run_request {
    enum run_goal goal;
    /* For one of several runs of a command, which learns the result from the events. No result is
     * printed, and ps forgets the run when it has ended. */
    bool is_part_of_command;
    bool is_silent;
    millis time_limit; /* after which rankrun stops the ranks, or NEVER */
    /* Of a run that this process takes up from an earlier one; else NULL: */
    const struct stored_run *earlier;
    const char *directory;
    struct slurm_run *slurm_run; /* NULL for a plan, and for a part of a command */
};

/* Returns the job's exit status, or -1 with the error set if nothing could be started. */
int run_perform(const struct run_spec *spec, struct run_request request, struct error *err);
