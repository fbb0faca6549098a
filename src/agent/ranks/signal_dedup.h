/* Makes one signal from Slurm reach each rank once.
 *
 * Depending on the site, Slurm signals only a step's tasks, which are our keepers, or all their
 * descendants. It may signal the controller as well. The agent is a descendant like the ranks, so
 * the ranks have got the signal exactly if the agent has. When the keeper or the controller reports
 * a signal, the agent therefore waits a moment, and delivers it only if none has come directly. */
#pragma once

#include "base/loop.h"

enum signal_path { SIGNAL_VIA_DIRECT, SIGNAL_VIA_KEEPER, SIGNAL_VIA_CONTROLLER };

struct signal_dedup;

struct signal_dedup *signal_dedup_create(void (*deliver_signal)(void *context, int number),
                                         void *context);
void signal_dedup_destroy(struct signal_dedup *dedup);
void signal_dedup_hear(struct signal_dedup *dedup, int number, enum signal_path source);
