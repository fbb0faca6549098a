/* Reads a Python process's stacks with py-spy, which does not pause the process. */
#pragma once

#include "agent/host/exec_env.h"
#include "base/subprocess.h"

struct pyspy {
    struct subprocess child;
    int output_fd;
    struct rank_view *view; /* gets the stack, or the reason why there is none */
    void (*done)(void *context);
    void *context;
};

/* `done` is called only if py-spy has started, which shows in `child`. */
void pyspy_start(struct pyspy *pyspy, const struct exec_env *exec_env, pid_t target,
                 struct rank_view *view, void (*done)(void *context), void *context);
void pyspy_give_up(struct pyspy *pyspy);
