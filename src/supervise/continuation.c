#include "supervise/continuation.h"

/* NULL if the run has come to an end of its own. */
static const char *find_interruption(const struct allocation_result *result)
{
    const struct outcome *outcome = &result->outcome;
    bool is_stopped = outcome->status == OUTCOME_STOPPED;
    if (result->has_unhealthy_node && outcome->status == OUTCOME_FAILED)
        return "a node is unhealthy";
    if (result->job_state == JOB_STATE_NODE_FAILED ||
        (result->has_dead_node && outcome->status != OUTCOME_SUCCEEDED) ||
        outcome->cause == CAUSE_HOST_LOST)
        return "a node was lost";
    if (result->job_state == JOB_STATE_PREEMPTED)
        return "the job was preempted";
    if (result->job_state == JOB_STATE_REQUEUED)
        return "Slurm has requeued the job";
    if (result->job_state == JOB_STATE_TIMED_OUT ||
        (is_stopped && outcome->stopped_by == STOPPED_BY_TIME))
        return "the time limit was reached";
    if (is_stopped || result->was_warned)
        return "Slurm has signalled the ranks";
    return NULL;
}

struct continuation continuation_decide(const struct allocation_result *result)
{
    const struct outcome *outcome = &result->outcome;
    bool is_users_stop =
        outcome->status == OUTCOME_STOPPED && outcome->stopped_by == STOPPED_BY_USER;
    const char *why = find_interruption(result);
    if (!why || result->is_stop_wanted || result->job_state == JOB_STATE_CANCELLED)
        return (struct continuation){0};
    if (result->job_state == JOB_STATE_REQUEUED)
        return (struct continuation){CONTINUATION_BY_SLURM, why};
    /* Plain sbatch would be requeued for a dead node, once Slurm had noticed. */
    bool is_requeue_due =
        result->may_requeue && result->has_dead_node && outcome->status == OUTCOME_FAILED;
    if (is_users_stop || !(result->until_done || is_requeue_due))
        return (struct continuation){0};
    return (struct continuation){result->idle_allocations < MOST_IDLE_ALLOCATIONS
                                     ? CONTINUATION_WANTED
                                     : CONTINUATION_GIVEN_UP,
                                 why};
}
