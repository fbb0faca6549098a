/* The states of one attempt: inputs in, actions out, and no I/O. The supervisor drives it.
 *
 * An attempt has one launch for each role. Each is discovered, planned, run and stopped by itself,
 * and a failure in one stops them all. */
#pragma once

#include "supervise/inputs.h"

struct attempt;

/* The queue is borrowed. */
struct attempt *attempt_create(millis start_timeout, millis grace, struct action_queue *actions);
void attempt_destroy(struct attempt *attempt);
void attempt_add_launch(struct attempt *attempt, size_t agent_count, struct start_after start_after,
                        millis now);

void attempt_handle(struct attempt *attempt, const struct input *input, millis now);
/* When the attempt wants INPUT_DEADLINE, or NEVER. */
millis attempt_deadline(const struct attempt *attempt);
/* Whether the ranks have just ended as they might at a signal that rankrun has not heard of yet. */
bool attempt_may_have_obeyed_scheduler(const struct attempt *attempt);
bool attempt_is_over(const struct attempt *attempt);
const struct attempt_state *attempt_state(const struct attempt *attempt);
