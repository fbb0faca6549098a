/* Tells the user what a run is waiting for, when that takes long enough to wonder. */
#pragma once

#include "control/mission.h"
#include "record/console.h"
#include "supervise/supervisor.h"

struct narrator {
    struct console *console;
    const struct job *job;
    const struct mission *parts; /* one per launch */
    const struct run_state *run;
    struct event *timer;
    bool has_told_of_stop;
};

/* The other fields are filled in first. */
void narrator_begin(struct narrator *narrator, struct loop *loop);
void narrator_follow(struct narrator *narrator, const struct action *action,
                     const char *run_directory);
void narrator_end(struct narrator *narrator);
