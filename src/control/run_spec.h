/* Everything about a run that is settled before any host is contacted. */
#pragma once

#include "control/engine_choice.h"
#include "control/salloc.h"
#include "link/message.h"
#include "output/plan_heading.h"
#include "supervise/state.h"

struct run_spec {
    const struct job *job;
    /* The caller's variables, and those of an allocation that rankrun has obtained. */
    struct strv env;
    struct salloc *own_salloc;   /* or NULL */
    const struct salloc *salloc; /* `own_salloc`, or a sweep's allocation; or NULL */
    const char *request;         /* the command that obtained the allocation, or NULL */
    struct allocation allocation;
    bool stays_in_step; /* rankrun is the one task of a Slurm step, which is all that it may use */
    struct rendezvous *rendezvous; /* under the join engine, on its first host */
    bool is_peer;                  /* another host of that engine; nothing else is settled */
    struct hosts hosts;

    struct choice choice;
    struct strv engine_env;
    struct ssh_settings ssh;
    struct strv slurm_env; /* with which to ask when the allocation ends; empty outside one */
    struct device_share device_share;
    struct host_config config;
    millis time_limit; /* after which rankrun itself stops the ranks, or NEVER */
    struct strv warnings;
    /* One run spec for each role, or without roles this run spec itself. With roles, `hosts` above
     * has the hosts of all roles. */
    struct run_spec *parts;
    size_t part_count;
};

/* `within` is an allocation that the caller holds, or NULL. The run spec must not move, and is to
 * be freed in any case. */
int run_spec_prepare(struct run_spec *spec, const struct job *job, const struct salloc *within,
                     struct error *err);
/* Only settles the allocation and the time limit, for later run specs to be within. */
int run_spec_reserve(struct run_spec *spec, const struct job *job, struct error *err);
bool run_spec_wants_allocation(const struct job *job);
void run_spec_free(struct run_spec *spec);

struct engine_request run_spec_engine_request(const struct run_spec *spec,
                                              const struct hosts *hosts);
/* The parts of a plan's input that the run spec knows. */
struct plan_input run_spec_plan_input(const struct run_spec *spec);
/* `call` is the launcher's, if the run spec has one. */
struct plan_heading run_spec_heading(const struct run_spec *spec, const struct plan *plan,
                                     const struct launcher_call *call);
void run_spec_heading_free(struct plan_heading *heading);
struct start_after run_spec_start_after(const struct run_spec *spec, size_t part);
/* The name that the agent of only one attempt may hold on that host; NULL if the job has only one
 * attempt. The caller frees it. */
char *run_spec_name_attempt_lock(const struct run_spec *spec, const struct host *host);
