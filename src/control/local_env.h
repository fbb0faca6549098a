/* Finds the job's environment on this machine, in which MPI's launcher is looked up and run:
 * "module load" may be what provides it. Where no host of the job is this machine, a local agent
 * runs the setup here, while the hosts run theirs. */
#pragma once

#include "control/agent_pool.h"
#include "control/run_spec.h"

struct local_env {
    void (*found)(void *context);
    void *context;

    bool has_reported;
    struct strv env;
    char *problem; /* why `env` is only the caller's environment, or NULL */
    struct agent_group *agents;
    struct hosts here;
    const struct run_spec *spec;
};

/* `found` and `context` must be set, and the other fields zero. */
void local_env_start(struct local_env *local_env, struct agent_pool *pool,
                     const struct run_spec *spec);
/* Sets the environment from the report of one of the job's agents. Takes over the list. */
void local_env_adopt(struct local_env *local_env, struct strv *env);
void local_env_dismiss(struct local_env *local_env);
bool local_env_has_finished(const struct local_env *local_env);
void local_env_free(struct local_env *local_env);
