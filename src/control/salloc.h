/* Obtains a Slurm allocation and holds it while the run lasts.
 *
 * salloc runs a holder, which reports the allocation's variables and then waits for us to close its
 * input. So the allocation is given back however rankrun ends. */
#pragma once

#include "base/subprocess.h"
#include "job/job.h"

#include <sys/types.h>

struct salloc {
    struct subprocess process;
    int holder_fd; /* the holder is ended when Slurm takes the allocation away */
    int stderr_fd;
    millis requested;       /* since 1970 */
    char *request;          /* the command, to be shown */
    struct strv variables;  /* that describe the allocation */
    struct strv engine_env; /* in which salloc was found, with those variables */
};

/* Waits in Slurm's queue, and tells the user the reason for the wait. Call salloc_release even
 * after a failure. */
int salloc_obtain(struct salloc *salloc, const struct job *job, const struct strv *env,
                  struct error *err);
void salloc_release(struct salloc *salloc);

/* "rankrun agent --hold". Returns the exit status. */
int salloc_hold(void);
