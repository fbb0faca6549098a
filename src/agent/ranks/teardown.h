/* Ends every descendant of the agent: a signal, the grace period, then SIGKILL until no child is
 * left. A process stuck in a driver may never die, so even that has a deadline. */
#pragma once

#include "agent/host/container_holder.h"
#include "agent/ranks/ranks.h"

/* `survivors` names the processes that could not be killed, or is NULL. */
typedef void teardown_done_fn(void *context, size_t leftovers, const char *survivors);

struct teardown;

struct teardown *teardown_create(struct ranks *ranks, struct container_holder *holder,
                                 teardown_done_fn *done, void *context);
void teardown_destroy(struct teardown *teardown);
/* Does nothing the second time. The ranks get SIGINT for SIGINT, and SIGTERM for any other signal.
 * With 0 no signal is sent, because Slurm may have signalled the ranks already. */
void teardown_begin(struct teardown *teardown, int number, millis grace);
/* Sends the signal that teardown_begin left out, once it is clear that Slurm has sent none. */
void teardown_signal_now(struct teardown *teardown, int number);
void teardown_kill_now(struct teardown *teardown);
/* To be called whenever children have been reaped. */
void teardown_advance(struct teardown *teardown);
bool teardown_has_begun(const struct teardown *teardown);
