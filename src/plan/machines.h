/* Finds the hosts of a job that are one machine. Names cannot show that, so the agents' reports
 * decide. */
#pragma once

#include "plan/plan.h"

/* Finds hosts by their machine's id. It borrows the facts. */
struct machine_index {
    const struct host_facts *facts;
    const struct host_facts **order; /* those that have an id */
    size_t count;
};

struct machine_index machine_index_make(const struct host_facts *facts, size_t host_count);
/* A host on that machine, or SIZE_MAX. */
size_t machine_index_find(const struct machine_index *index, const char *machine_id);
void machine_index_free(struct machine_index *index);

/* Refuses a machine that the job's lists name twice, or that --exclude has under another name.
 * Joined hosts and Slurm's nodes may share a machine on purpose. If such hosts have the same cores,
 * their hardware is marked `is_shared`. */
int machines_reconcile(const struct job *job, const struct hosts *hosts, struct host_facts *facts,
                       struct error *err);
/* Refuses a plan in which two such hosts would take the same device or bind to the same cores. */
int machines_check_plan(const struct plan *plan, struct error *err);
