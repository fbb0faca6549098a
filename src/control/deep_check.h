/* Times a matrix product on each host, and an all-reduce between pairs of hosts, with the job's own
 * PyTorch. 'check --deep' does so, and so does a run after a failure that nothing explains. */
#pragma once

#include "control/remote_exec.h"
#include "diagnose/pair_rounds.h"
#include "plan/plan.h"

struct deep_check;

/* Notes the plan's hosts, devices and network, and starts nothing. The run spec is borrowed. */
struct deep_check *deep_check_create(const struct run_spec *spec, const struct plan *plan);
/* The pool may be NULL, and then the check has one of its own. */
void deep_check_begin(struct deep_check *check, struct agent_pool *pool);
/* To be called between the loop's turns. Returns whether the check is over and its agents gone. */
bool deep_check_advance(struct deep_check *check);
/* Further calls of deep_check_advance only dismiss the agents. */
void deep_check_cancel(struct deep_check *check);
void deep_check_destroy(struct deep_check *check);

const struct hosts *deep_check_hosts(const struct deep_check *check);
/* These three are for a check that is over. */
struct pair_verdicts deep_check_judge(const struct deep_check *check);
/* For each host, why it could not be tested, or NULL. The texts are borrowed, and the array is the
 * caller's. */
const char **deep_check_obstacles(const struct deep_check *check);
/* The signal that has ended a check with a pool of its own, or 0. */
int deep_check_stop_signal(const struct deep_check *check);
