#include "supervise/recovery.h"

#include "base/text.h"

#include <stdlib.h>

#define QUICK_FAILURE (2 * MINUTE)
/* Hosts that have just passed would pass again. */
#define DEEP_CHECK_INTERVAL (10 * MINUTE)

millis recovery_double(millis first, unsigned times, millis longest)
{
    for (; times && first && first < longest; times--)
        first = min_millis(2 * first, longest);
    return first;
}

/* The check costs an import of PyTorch and some seconds. A rank that dies without a word once is
 * seldom its host's fault, so that restart stays quick unless it is the last. */
static bool is_deep_check_due(struct recovery *recovery, enum explanation explanation, millis now)
{
    recovery->weakly_explained = explanation == EXPLAINED ? 0 : recovery->weakly_explained + 1;
    bool is_last_chance = recovery->restarts == recovery->job->restarts;
    if (now < recovery->next_deep_check || explanation == EXPLAINED ||
        (explanation == EXPLAINED_WEAKLY && recovery->weakly_explained < 2 && !is_last_chance))
        return false;
    recovery->next_deep_check = now + DEEP_CHECK_INTERVAL;
    return true;
}

struct next_step recovery_after_failure(struct recovery *recovery, struct attempt_failure failure,
                                        millis now)
{
    const struct job *job = recovery->job;
    if (failure.is_resize)
        return (struct next_step){.goes_on = true};
    if (recovery->restarts >= job->restarts)
        return (struct next_step){0};
    recovery->restarts++;
    bool is_same_host = failure.host && text_equal(failure.host, recovery->blamed_host);
    /* A job that advances between faults on different hosts is neither in a loop nor on a
     * bad host. */
    if (failure.has_advanced && !is_same_host)
        recovery->weakly_explained = 0;
    struct next_step step = {.goes_on = true,
                             .suspects_host = is_same_host,
                             .checks_hosts = is_deep_check_due(recovery, failure.explanation, now)};
    bool is_quick = failure.uptime < QUICK_FAILURE && !failure.has_advanced;
    recovery->quick_failures = is_quick ? recovery->quick_failures + 1 : 0;
    str_replace(&recovery->blamed_host, str_copy_or_null(failure.host));
    if (recovery->quick_failures > 1)
        step.delay =
            recovery_double(job->restart_delay, recovery->quick_failures - 2, LONGEST_BACK_OFF);
    return step;
}

void recovery_note_start(struct recovery *recovery)
{
    recovery->failed_restarts = 0;
    recovery->is_waiting = false;
}

millis recovery_end_of_wait(struct recovery *recovery, millis now)
{
    if (!recovery->is_waiting)
        recovery->waiting_since = now;
    recovery->is_waiting = true;
    return recovery->waiting_since + recovery->job->host_wait;
}

struct next_step recovery_after_failed_restart(struct recovery *recovery, bool has_new_hosts,
                                               millis now)
{
    if (has_new_hosts)
        return (struct next_step){.goes_on = true};
    millis left = recovery_end_of_wait(recovery, now) - now;
    millis pause = recovery_double(SECOND / 2, recovery->failed_restarts++, LONGEST_RETRY);
    return (struct next_step){.goes_on = left > 0, .delay = min_millis(pause, left)};
}

void recovery_free(struct recovery *recovery)
{
    free(recovery->blamed_host);
}
