/* Reads a Python's stacks with py-spy, which does not even pause it. */
#pragma once

#include "agent/context.h"

struct spy {
    pid_t pid; /* 0 unless it is running */
    int output_fd;
};

/* Each gives the view its stack, or says why it has none, as soon as that is known. */
void spy_start(struct spy *spy, const struct context *context, pid_t target,
               struct rank_view *view);
void spy_note_exit(struct spy *spy, int wait_status, struct rank_view *view);
void spy_give_up(struct spy *spy, struct rank_view *view);
