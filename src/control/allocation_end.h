/* Tells when a Slurm allocation is about to end, so that the ranks can be stopped in time to save.
 *
 * Slurm is asked again just before that moment: an administrator may have moved the limit, and a
 * job that was suspended ends later.
 *
 * Slurm signals a job's processes one after the other. So the ranks may all have obeyed before
 * rankrun is signalled, and only Slurm can then tell that the ranks had not finished. */
#pragma once

#include "base/loop.h"
#include "base/strv.h"

struct allocation_end;

struct allocation_end_handler {
    void (*is_near)(void *context);
    void (*has_come)(void *context); /* the answer to allocation_end_ask, if Slurm ends the job */
    void *context;
};

/* `env` is for scontrol, and is borrowed. Returns NULL outside a Slurm job. */
struct allocation_end *allocation_end_watch(const struct strv *env, millis grace,
                                            struct allocation_end_handler handler);
/* These three accept NULL. The first asks Slurm whether it is ending the job. */
void allocation_end_ask(struct allocation_end *end);
bool allocation_end_has_answered(const struct allocation_end *end);
void allocation_end_destroy(struct allocation_end *end);
