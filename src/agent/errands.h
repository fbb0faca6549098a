/* Runs the commands that MPI's launcher would have run through ssh: mostly its daemon.
 *
 * They start in the job's context, so they find the MPI that --setup loaded. They are the keeper's
 * children and not ours, so they outlast this host's ranks, as other hosts' ranks need them to,
 * and are killed when the agent exits. */
#pragma once

#include "agent/context.h"
#include "link/channel.h"

struct errands;

struct errands *errands_create(struct loop *loop, struct channel *channel);
void errands_destroy(struct errands *errands);
/* Its status and the end of its output go to the channel. */
void errands_run(struct errands *errands, const struct context *context,
                 const struct errand *errand);
