/* A child process that carries one agent's link on its standard input and output: the agent
 * itself, or ssh. The end of its standard error is kept, to explain a failure. */
#pragma once

#include "base/buffer.h"
#include "base/loop.h"
#include "base/strv.h"

struct carrier {
    pid_t pid; /* 0 unless running */
    bool has_ended;
    int wait_status;
    struct event *complaints_watcher;
    struct buffer complaints;
};

/* Each returns our end of the link, or -1 with errno set. */
int carrier_start(struct carrier *carrier, struct loop *loop, const char *path,
                  const struct strv *argv, const struct strv *env);
int carrier_start_agent(struct carrier *carrier, struct loop *loop);

/* Returns whether the process was this carrier. */
bool carrier_note_exit(struct carrier *carrier, pid_t pid, int wait_status);
/* Its standard error so far. Borrowed. */
const char *carrier_complaints(struct carrier *carrier);
/* The last lines of that, else how it ended, else NULL. The caller frees it. */
char *carrier_explain(struct carrier *carrier, const char *name);
/* Leaves it ready to start again. A running process is left to run. */
void carrier_reset(struct carrier *carrier);
