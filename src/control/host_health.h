/* The controller's part of the health gate. It keeps each host's first state, with which later
 * attempts are compared. */
#pragma once

#include "job/hosts.h"
#include "job/job.h"
#include "link/message.h"

#include <jansson.h>

/* `first_states` is an object with a text for each host's label, here and below. It may be NULL
 * where there is no later attempt. The config borrows the label and the first state. */
void host_health_configure(const json_t *first_states, const struct host *host,
                           struct host_config *config);

struct health_question {
    const struct job *job;
    const struct host *host;
    const struct host_facts *facts;
    size_t working_hosts;
    uint32_t ranks; /* that the host's place has had before, or 0 */
};

/* Returns the host's fault, or NULL. The caller frees it. */
char *host_health_judge(json_t *first_states, struct health_question question);
