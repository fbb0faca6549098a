/* Runs the steps of steps.h, on the hosts or on this machine. A step on this machine is a process
 * too, because the agents would miss their heartbeats while a large directory is read. */
#pragma once

#include "prepare/remote_ops.h"
#include "prepare/sync/manifest.h"

struct step_answer {
    const char *text; /* NULL unless the step has succeeded */
    struct manifest manifest;
    struct bytes entries; /* the manifest, packed */
    struct buffer bytes;  /* which all of those point into */
};

struct step_call {
    struct strv words; /* none if there is nothing to do */
    const char *text;  /* of the input, or NULL */
    struct bytes entries;
    struct buffer own_entries; /* sent in place of `entries`, unless it is empty */
    char **problem;            /* gets the cause of a failure */
    struct step_answer answer;
};

/* There is one call for each of the remote exec's hosts. */
void exchange_run(struct remote_exec *remote, bool is_here, struct step_call *calls);
/* Moves the answer out of the call. */
struct step_answer step_take_answer(struct step_call *call);
void step_answer_free(struct step_answer *answer);
void step_calls_free(struct step_call *calls, size_t count);
