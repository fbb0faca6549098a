/* The plan: where each rank runs and what it is told. A pure function of the job, the hosts'
 * facts and the proven network. */
#pragma once

#include "job/hosts.h"
#include "job/job.h"
#include "plan/facts.h"
#include "plan/network.h"
#include "plan/placement.h"

/* How many devices a visibility variable gives the job on rankrun's own machine. */
struct device_share {
    const char *variable; /* NULL if the variable says nothing of other hosts */
    size_t count;
};

/* All borrowed, and must outlive the plan. */
struct plan_input {
    const struct job *job;
    const struct hosts *hosts;
    const struct host_facts *facts; /* one per host */
    const struct network *network;
    const char *run_id;
    uint32_t attempt;
    uint32_t growths; /* attempts that were stopped only to take more hosts in */
    struct device_share device_share;
    const struct strv *barred_devices; /* for each host, other roles' devices; or NULL */
    bool is_dry_launch;                /* for check, which judges the hosts itself */
    bool is_preview;                   /* the facts come from a file, and the network is imagined */
    bool has_mpi;                      /* the ranks will share an MPI world */
    bool by_srun;                      /* programs expect the variables that srun gives its tasks */
};

struct plan {
    struct plan_input input;
    uint32_t world_size;
    size_t hosts_used;      /* any after these have no rank */
    struct strv shared_env; /* the same for every rank, and costly to make */
    struct strv warnings;
    struct host_plan *hosts;
    struct rank_plan *ranks;
    uint32_t ranks_before;        /* how many ranks the earlier roles have */
    struct host_facts *own_facts; /* owns a role's `input.facts`, which have only its cores */
};

struct plan *plan_create(struct plan_input input, struct error *err);
void plan_destroy(struct plan *plan);
/* Whether every host in use has as many ranks as the first. */
bool plan_is_even(const struct plan *plan);
const char *plan_host_of(const struct plan *plan, uint32_t rank);
const struct hardware *plan_hardware_of(const struct plan *plan, uint32_t rank);
uint32_t plan_inter_op_of(const struct plan *plan, uint32_t rank);
/* The rank's own devices. The result borrows from the plan, and is not to be freed. */
struct job_devices plan_devices_of(const struct plan *plan, uint32_t rank);
/* Adds the rank's command line without the program's own arguments. */
void plan_add_argv_start(const struct plan *plan, uint32_t rank, struct strv *argv);
void plan_add_argv(const struct plan *plan, uint32_t rank, struct strv *argv);
/* The same, fit to be shown. */
void plan_add_masked_argv(const struct plan *plan, uint32_t rank, struct strv *masked);
