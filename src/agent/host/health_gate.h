/* The agent's part of the health gate. It tries the job's directory, reads the devices' state for
 * the controller to judge, and runs --health-check. A check that cannot be made gives a warning. */
#pragma once

#include "agent/host/exec_env.h"
#include "base/capture.h"
#include "base/worker.h"
#include "link/channel.h"

/* `fault` is NULL if the host has passed. */
typedef void health_gate_fn(void *context, const char *fault);

/* The first three fields are filled in, and the others zero. */
struct health_gate {
    struct channel *channel; /* for warnings */
    const struct host_config *config;
    void *context;

    health_gate_fn *done;
    struct worker directory_reader;
    struct worker state_reader;
    struct event *directory_timer;
    struct event *state_timer;
    struct event *pause_timer; /* between readings, while a GPU frees its memory */
    struct capture_batch *commands;
    const struct exec_env *exec_env; /* of those commands */
    char *state;                     /* for the host's facts; NULL if there is none */
};

/* Both may call `done` before they return. The first comes before anything else touches the
 * directory or a driver, as either may hang. The second needs the job's variables. */
void health_gate_read(struct health_gate *gate, health_gate_fn *done);
void health_gate_run_commands(struct health_gate *gate, const struct exec_env *exec_env,
                              health_gate_fn *done);
/* `done` is not called any more. */
void health_gate_abandon(struct health_gate *gate);
