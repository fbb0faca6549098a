/* Compares what the hosts have said of themselves. No I/O. */
#pragma once

#include "job/job.h"
#include "plan/facts.h"
#include "plan/findings.h"

/* The arrays have one for each host. A host with no answers is passed over. */
struct host_answers {
    const struct job *job;
    const struct host_facts *facts;
    const struct strv *answers; /* from host_query.h and contents.h */
    const struct strv *paths;   /* each --path, and then the image */
};

void judge_hosts(const struct host_answers *answers, struct findings *findings);
