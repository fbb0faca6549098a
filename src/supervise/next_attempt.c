#include "supervise/next_attempt.h"

/* An agent notices a cut link at most two heartbeats after the controller does. */
#define NOTICING_TIME (2 * SECOND)

static void publish(struct supervisor *supervisor, struct run_event event)
{
    action_queue_publish(&supervisor->actions, event);
}

struct unfit_count {
    size_t all;
    size_t unhealthy; /* those that have failed the health gate */
};

static struct unfit_count count_unfit(const struct attempt_state *attempt)
{
    struct unfit_count count = {0};
    for (size_t role = 0; role < attempt->launch_count; role++) {
        for (size_t i = 0; i < attempt->launches[role].agent_count; i++) {
            count.all += attempt->launches[role].agents[i].is_unfit;
            count.unhealthy += attempt->launches[role].agents[i].is_unhealthy;
        }
    }
    return count;
}

/* While this machine is cut off, no spare can help, so no host is left out. The exception is a job
 * with a range of sizes, which may go on with this machine alone. */
static bool is_cut_off(struct supervisor *supervisor, size_t unfit_count)
{
    if (supervisor->has_ranks && !job_is_elastic(supervisor->job))
        supervisor->hosts_cut_off =
            attempt_was_cut_off(supervisor_attempt(supervisor)) ? unfit_count : 0;
    if (unfit_count < supervisor->hosts_cut_off)
        supervisor->hosts_cut_off = 0;
    return supervisor->hosts_cut_off > 0;
}

/* Old ranks must not be saving a checkpoint while the new ones load it. */
static millis find_old_ranks_time(const struct job *job, const struct agent_state *agent)
{
    if (!agent->ranks_alive && !(agent->fell_silent && agent->ranks_planned))
        return 0;
    return (agent->fell_silent ? min_millis(NOTICING_TIME, job->lost_timeout / 2) : 0) +
           (agent->ranks_end_at_once ? 0 : job->grace);
}

static void note_old_ranks(struct supervisor *supervisor)
{
    const struct attempt_state *attempt = supervisor_attempt(supervisor);
    for (size_t role = 0; role < attempt->launch_count; role++) {
        const struct launch_state *launch = &attempt->launches[role];
        for (size_t i = 0; launch->rank_count && i < launch->agent_count; i++) {
            millis time = find_old_ranks_time(supervisor->job, &launch->agents[i]);
            if (time)
                membership_find(&supervisor->membership, role, i)->old_ranks_until =
                    launch->agents[i].gone_at + time;
        }
    }
}

void next_attempt_leave_out(struct supervisor *supervisor, size_t role, size_t host)
{
    const struct member *member = membership_find(&supervisor->membership, role, host);
    const char *label = supervisor->membership.roles[role].hosts.items[host].label;
    if (!member->is_absent && member->place == NOBODY)
        publish(supervisor, (struct run_event){.kind = EVENT_SPARE_UNFIT, .host = label});
    membership_leave_out(&supervisor->membership, label, ABSENCE_UNFIT, supervisor->moment.now);
}

/* The spares come last, and an unfit spare must go before any spare is used. */
static void leave_out_unfit(struct supervisor *supervisor)
{
    const struct attempt_state *attempt = supervisor_attempt(supervisor);
    for (size_t role = 0; role < attempt->launch_count; role++)
        for (size_t i = attempt->launches[role].agent_count; i > 0; i--)
            if (attempt->launches[role].agents[i - 1].is_unfit)
                next_attempt_leave_out(supervisor, role, i - 1);
}

/* Returns whether any host is left out. */
static bool leave_out_bad_hosts(struct supervisor *supervisor, struct conclusion conclusion)
{
    size_t unfit_count = count_unfit(supervisor_attempt(supervisor)).all;
    note_old_ranks(supervisor);
    if (is_cut_off(supervisor, unfit_count))
        return false;
    leave_out_unfit(supervisor);
    if (conclusion.is_hosts_fault)
        membership_leave_out(&supervisor->membership, conclusion.blamed_host, ABSENCE_FAULTY,
                             supervisor->moment.now);
    return unfit_count || conclusion.is_hosts_fault;
}

static struct next_step give_up(struct supervisor *supervisor)
{
    publish(supervisor,
            (struct run_event){.kind = EVENT_FAILED,
                               .attempt = supervisor->attempts_started - supervisor->has_ranks});
    return (struct next_step){0};
}

static struct next_step follow_failure(struct supervisor *supervisor, struct conclusion conclusion)
{
    bool has_left_out = leave_out_bad_hosts(supervisor, conclusion);
    bool is_by_host =
        conclusion.is_hosts_fault || supervisor_outcome(supervisor).cause == CAUSE_HOST_LOST;
    struct attempt_failure failure = {
        .uptime = supervisor->moment.now - supervisor->ranks_started,
        .host = conclusion.blamed_host,
        .has_advanced = conclusion.has_advanced,
        .explanation = has_left_out ? EXPLAINED : conclusion.explanation,
        .is_resize = job_is_elastic(supervisor->job) && is_by_host && has_left_out &&
                     membership_can_start(&supervisor->membership)};
    struct next_step step =
        recovery_after_failure(&supervisor->recovery, failure, supervisor->moment.now);
    publish(supervisor, (struct run_event){.kind = EVENT_FAILED,
                                           .attempt = supervisor->attempts_started - 1,
                                           .goes_on = step.goes_on});
    if (!failure.is_resize && (supervisor->job->restarts || is_by_host))
        publish(supervisor,
                (struct run_event){.kind = step.goes_on ? EVENT_RESTARTING : EVENT_NO_RESTART_LEFT,
                                   .attempt = supervisor->recovery.restarts,
                                   .delay = step.delay});
    return step;
}

static struct next_step follow_failed_restart(struct supervisor *supervisor)
{
    bool has_new_hosts = leave_out_bad_hosts(supervisor, (struct conclusion){0}) &&
                         membership_can_start(&supervisor->membership);
    struct next_step step =
        recovery_after_failed_restart(&supervisor->recovery, has_new_hosts, supervisor->moment.now);
    if (!step.goes_on) {
        give_up(supervisor);
        publish(supervisor, (struct run_event){.kind = EVENT_HOST_WAIT_OVER});
    } else if (has_new_hosts || !supervisor->has_told_of_wait) {
        supervisor->has_told_of_wait = supervisor->has_told_of_wait || !has_new_hosts;
        publish(supervisor,
                (struct run_event){.kind = EVENT_RESTART_FAILED, .goes_on = has_new_hosts});
    }
    return step;
}

/* A job that cannot start even once is refused, as its options or files are the likely cause. Only
 * a host's own bad health, or a range of sizes, is a reason to try without that host. */
static struct next_step follow_failed_start(struct supervisor *supervisor)
{
    struct unfit_count unfit = count_unfit(supervisor_attempt(supervisor));
    if (unfit.all == 0 || (unfit.unhealthy < unfit.all && !job_is_elastic(supervisor->job)))
        return give_up(supervisor);
    leave_out_unfit(supervisor);
    if (!membership_can_start(&supervisor->membership))
        return give_up(supervisor);
    publish(supervisor, (struct run_event){.kind = EVENT_RESTART_FAILED, .goes_on = true});
    return (struct next_step){.goes_on = true};
}

struct next_step next_attempt_choose(struct supervisor *supervisor, struct conclusion conclusion)
{
    if (supervisor_attempt(supervisor)->failure.kind == FAILURE_GROWTH) {
        leave_out_bad_hosts(supervisor, conclusion);
        return (struct next_step){.goes_on = true};
    }
    if (!conclusion.has_failed)
        return (struct next_step){0};
    if (supervisor->stop_status)
        return give_up(supervisor);
    if (!supervisor->has_ever_started)
        return follow_failed_start(supervisor);
    if (!job_may_restart(supervisor->job))
        return give_up(supervisor);
    return supervisor->has_ranks ? follow_failure(supervisor, conclusion)
                                 : follow_failed_restart(supervisor);
}
