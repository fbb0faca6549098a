/* The two signals that need more from the controller than being passed on. */
#pragma once

#include "base/duration.h"

/* timeout(1) and some wrappers signal a process and then its group. This swallows that echo,
 * which would otherwise count as a second Ctrl-C and cost the ranks their checkpoint. */
void interrupt_absorb_echo(int number);
/* Stops this process as Ctrl-Z would have. Returns how long it was stopped. */
millis interrupt_suspend(void);
