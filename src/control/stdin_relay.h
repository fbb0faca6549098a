/* Forwards standard input to rank 0, one piece at a time. While a rank is at a breakpoint, its
 * debugger gets the input instead. */
#pragma once

#include "control/breakpoints.h"

struct stdin_relay;

/* Returns NULL when there is nothing to forward, as with /dev/null. The rest accept that. */
struct stdin_relay *stdin_relay_create(struct agent_group *agents, struct console *console,
                                       struct breakpoints *breakpoints, bool may_restart);
void stdin_relay_destroy(struct stdin_relay *input);
/* Rank 0 has taken the last piece. */
void stdin_relay_resume(struct stdin_relay *input);
/* With MSG_INPUT_RECLAIMED. */
void stdin_relay_note_reclaimed(struct stdin_relay *input, struct bytes line);
/* The breakpoints have changed. */
void stdin_relay_redirect(struct stdin_relay *input);
bool stdin_relay_reads_terminal(const struct stdin_relay *input);
