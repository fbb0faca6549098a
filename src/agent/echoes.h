/* Makes one signal from Slurm reach each rank once.
 *
 * Depending on the site, Slurm signals only a step's tasks, which are our keepers, or all their
 * descendants. It may signal the controller as well. The agent is a descendant like the ranks, so
 * they have the signal if and only if it was sent to the agent itself. Word from the keeper or the
 * controller is therefore acted on only when that has not happened after a moment. */
#pragma once

#include "base/loop.h"

enum echo_source { ECHO_DIRECT, ECHO_KEEPER, ECHO_CONTROLLER };

struct echoes;

struct echoes *echoes_create(struct loop *loop, void (*deliver_signal)(void *context, int number),
                             void *context);
void echoes_destroy(struct echoes *echoes);
void echoes_hear(struct echoes *echoes, int number, enum echo_source source);
