/* Takes ranks' output to the console and the logs, and returns credit as those find room. */
#pragma once

#include "control/agent_pool.h"
#include "output/console.h"
#include "output/rank_logs.h"

struct relay;

/* `directory` is where the logs go, or NULL. */
struct relay *relay_create(struct log_store *store, const struct plan *plan,
                           struct agent_group *agents, struct console *console,
                           const char *directory);
void relay_destroy(struct relay *relay);

/* The credit that each stream starts with. */
uint32_t relay_window(const struct relay *relay);
/* Returns whether it has taken the output for a sign of progress. */
bool relay_output(struct relay *relay, const struct output *output);
/* To be called when the console or the logs may have room again. */
void relay_resume(struct relay *relay);
/* When a rank last wrote, or may have been kept from it by a slow reader. */
millis relay_last_active(const struct relay *relay);
/* Whether ranks have had to wait for room for seconds on end, within the last minute. */
bool relay_has_just_held_ranks(const struct relay *relay);
struct rank_logs *relay_logs(const struct relay *relay);
