/* Who gets a signal that is meant for a rank.
 *
 * Not its whole process group: SIGTERM would kill the data loader's workers under a rank that is
 * trying to save a checkpoint. And not the rank alone: it may be a shell script that would keep
 * the signal from the real program. So a signal goes through shells and stops at programs. */
#pragma once

#include "agent/ranks/proc_tree.h"

/* Asks these unreaped children to stop. Adds each process that was signalled to `told`, and
 * skips those already in it. */
void deliver_stop(const struct pids *children, int number, struct pids *told);
/* For SIGUSR1 and SIGUSR2. They go to the topmost processes that handle them, so as not to kill a
 * wrapper that merely stands by; where none does, to the child itself. */
void deliver_user_signal(const struct pids *children, int number);
