/* The keeper is the agent's parent. If the agent is killed, the keeper becomes the parent of the
 * agent's descendants, and kills them. */
#pragma once

#include "base/signals.h"

#include <signal.h>

/* Tells the agent that Slurm has signalled the keeper. The value is Slurm's signal. */
#define SIGNAL_FROM_KEEPER SIGRTMIN
#define SCHEDULER_SIGNALS SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, SIGNAL_TIME_IS_SHORT

/* Forks. Returns 0 in the child, which is to be the agent, or -1 with errno set. The parent
 * becomes the keeper and never returns. */
int keeper_split(void);
