/* A launcher lets the ranks find each other through PMI. Once the agents are there and the plan is
 * made, it is run to start one PMI stub for each rank. Where it would use ssh it gets an ssh shim,
 * which has the host's agent run the command. A launcher's file only composes that one call. */
#pragma once

#include "base/capture.h"
#include "plan/plan.h"

#define LAUNCHER_HOST_FILE "hosts"

/* All borrowed. */
struct launcher_input {
    const struct plan *plan;
    const struct strv *env;        /* the job's, on this machine */
    const struct strv *engine_env; /* in which srun is found */
    const char *socket_dir;        /* on each host, where PMI stubs find the agent */
    const char *ssh_shim_socket_dir;
    struct capture_cache *answers; /* of mpirun and vipu; NULL where the caller may wait */
};

struct launcher_call {
    const char *name; /* of the engine, as the user knows it */
    char *remark;     /* on what was chosen, or NULL */
    struct strv argv; /* starts with the program's path */
    struct strv env;
    struct strv pmi;         /* variables that are to reach the ranks too */
    struct strv host_names;  /* as the launcher is told them */
    struct strv directories; /* to be made first */
    char *host_file; /* contents for LAUNCHER_HOST_FILE in the ssh shim's directory, or NULL */
};

struct launcher {
    const char *name;
    /* Fills in the call, except for the PMI stub's words. `env` and `host_names` are set
     * already. */
    int (*compose)(const struct launcher_input *input, struct launcher_call *call,
                   struct error *err);
};

extern const struct launcher launcher_openmpi;
extern const struct launcher launcher_hydra;
extern const struct launcher launcher_any_mpi; /* becomes one of those two */
extern const struct launcher launcher_horovod;
extern const struct launcher launcher_poprun;
extern const struct launcher launcher_srun;

/* The call is to be freed even after a failure. */
int launcher_compose(const struct launcher *launcher, const struct launcher_input *input,
                     struct launcher_call *call, struct error *err);
void launcher_call_free(struct launcher_call *call);

/* For the launchers' own files: */

/* Adds the program's path as the first word. In a preview, a missing program is added by name. */
int launcher_add_program(const struct launcher_input *input, struct launcher_call *call,
                         const char *program, const char *remedy, struct error *err);
/* "a:2,b:1". The caller frees it. */
char *launcher_list_slots(const struct plan *plan, const struct launcher_call *call);
/* These add a flag, unless `value` is NULL or --engine-arg has that flag. The first adds two words,
 * and the second adds `flag=value`. */
void launcher_offer(const struct plan *plan, struct launcher_call *call, const char *flag,
                    const char *value);
void launcher_offer_joined(const struct plan *plan, struct launcher_call *call, const char *flag,
                           const char *value);
