/* All that it takes to start one rank, from MSG_START until the rank's process exists. */
#pragma once

#include "agent/mpi/pmi_stubs.h"
#include "agent/python/hook_server.h"
#include "base/subprocess.h"

/* The end that is reported for a rank that never ran. */
struct spawn_result {
    int wait_status;
    const char *start_error; /* may be NULL */
};

struct spawn_request {
    const struct exec_env *exec_env;
    struct hook_server *hook_server;
    struct start start;
    int fds[3];
    struct pmi_fds pmi;
    struct subprocess child;
    void (*child_ended)(void *request);
    bool is_pending;
    /* Called once, when the rank has started or never will. It must call spawn_request_release. The
     * result counts only if `child` is not running. */
    void (*settle)(struct spawn_request *request, struct spawn_result result);
};

/* Both call `settle`. `reason` is an errno value. */
void spawn_request_start_plainly(struct spawn_request *request);
void spawn_request_fail(struct spawn_request *request, int reason);
/* Starts the command and descriptors of `spawn` with the rank's variables, binding and limits. */
int spawn_request_start_as(const struct spawn_request *request, struct spawn *spawn,
                           struct subprocess *child, void (*ended)(void *context), void *context);
/* The host's variables and the rank's. The caller frees the array, whose strings are borrowed. */
char **spawn_request_environment(const struct spawn_request *request);
void spawn_request_release(struct spawn_request *request);
