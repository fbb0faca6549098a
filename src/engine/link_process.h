/* A child process that carries one agent's link on its standard input and output: the agent
 * itself, or ssh. The end of its standard error is kept, to explain a failure. */
#pragma once

#include "base/buffer.h"
#include "base/loop.h"
#include "base/strv.h"
#include "base/subprocess.h"

struct link_process {
    struct subprocess child;
    struct event *stderr_watcher;
    struct buffer stderr_tail;
};

struct link_command {
    const char *path; /* NULL, like `argv`, for the agent itself */
    const struct strv *argv;
    const struct strv *env;
    void (*ended)(void *context);
    void *context;
};

/* Returns our end of the link, or -1 with errno set. */
int link_process_start(struct link_process *process, struct link_command command);
/* The process's standard error so far. Borrowed. */
const char *link_process_stderr_tail(struct link_process *process);
/* The last lines of the standard error, else how the process ended, else NULL. The caller
 * frees it. */
char *link_process_explain(struct link_process *process, const char *name);
/* Allows another start. A running process is left to run. */
void link_process_reset(struct link_process *process);
