/* The keeper is the agent's parent. It exists to outlive a killed agent: the ranks' descendants
 * then fall to it, and it kills them. */
#pragma once

#include "base/signals.h"

#include <signal.h>

/* The keeper tells the agent of a signal from Slurm with this one, whose value is that signal. */
#define SIGNAL_FROM_KEEPER SIGRTMIN
#define SCHEDULER_SIGNALS SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, SIGNAL_TIME_IS_SHORT

/* Forks. Returns 0 in the child, which is to be the agent, or -1 with errno set. The parent
 * becomes the keeper and never returns. */
int keeper_split(void);
