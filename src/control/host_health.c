#include "control/host_health.h"

#include "output/events.h"
#include "plan/health.h"

#include <stdlib.h>

void host_health_configure(const json_t *first_states, const struct host *host,
                           struct host_config *config)
{
    config->label = host->label;
    config->first_health = (char *)json_string_value(json_object_get(first_states, host->label));
}

/* There is no plan yet, and a broken GPU that no rank will get must not cost the host. 0 stands for
 * one rank on each device. Roles share the devices out among themselves, so all count then. */
static size_t estimate_ranks(struct health_question question)
{
    const struct job *job = question.job;
    if (job->role || job->ranks_per_socket)
        return 0;
    if (question.ranks)
        return question.ranks;
    if (job->ranks_per_node && !job_is_joined(job))
        return job->ranks_per_node;
    if (question.host->slots)
        return job->ranks ? min_size(job->ranks, question.host->slots) : question.host->slots;
    return (job->ranks + question.working_hosts - 1) / question.working_hosts;
}

char *host_health_judge(json_t *first_states, struct health_question question)
{
    const char *label = question.host->label;
    const char *first = json_string_value(json_object_get(first_states, label));
    struct health_verdict verdict =
        health_judge(question.job, question.facts, first, estimate_ranks(question));
    if (verdict.warning)
        note(LEVEL_WARNING, "%s: %s; the host is used, as the program chooses its own GPUs", label,
             verdict.warning);
    free(verdict.warning);
    if (!first && question.facts->health)
        json_object_set_new(first_states, label, json_string(question.facts->health));
    return verdict.fault;
}
