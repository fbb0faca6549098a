/* Places the ranks of one host: devices, cores, threads and network card. */
#pragma once

#include "plan/binding.h"

struct rank_plan {
    uint32_t host;
    uint32_t local_rank;
    uint32_t threads;
    struct numbers cores; /* indices into its host's; empty if it is not bound */
    const char *card;     /* borrowed from the facts; NULL if the host has none */
};

struct host_plan {
    uint32_t first_rank;
    uint32_t rank_count;
    struct job_devices devices;
    enum binding binding;
    /* Where each value came from, in words. */
    const char *count_source;
    const char *threads_source;
};

/* `host` must have its devices and its rank count already. An error does not name the host. */
int placement_plan(const struct job *job, const struct host_facts *facts, struct host_plan *host,
                   struct rank_plan *ranks, struct error *err);
/* What the rank may run on, by OS number and in order. Either list may be NULL. */
void placement_list_cpus(const struct hardware *hardware, const struct rank_plan *rank,
                         struct numbers *cpus, struct numbers *numa_nodes);
