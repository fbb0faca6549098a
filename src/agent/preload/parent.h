/* One Python process that has imported the modules of --preload, and forks ranks.
 *
 * Its standard input is a socket, on which words end with NUL. It is sent the agent's id, the
 * number of set_mempolicy, and the modules. It reports once: "ready", the count of the program's
 * arguments and the variables that were read; or "plain" or "failed", and why.
 * Until then it prints to the streams of the rank that it was started for, descriptors 4 and 5.
 *
 * For each rank it is then sent three streams and a cord, on which it answers with the id of the
 * rank, by now the agent's child. The rank waits on the cord for its CPUs, memory node, arguments
 * and identity, and exits if there are none. */
#pragma once

#include "agent/order.h"
#include "agent/preload/likeness.h"
#include "base/loop.h"

enum parent_state {
    PARENT_IMPORTING,
    PARENT_READY,
    PARENT_UNFIT,   /* its ranks are to start plainly */
    PARENT_FAILED,  /* a module is not there */
    PARENT_STOPPED, /* by a signal that was meant for the ranks */
    PARENT_GONE,    /* it was ready once */
};

struct parent {
    enum parent_state state;
    char *problem; /* if unfit or failed */
    pid_t pid;     /* 0 once it has ended */
    int wait_status;
    struct strv argv;
    struct strv env;
    struct numbers cpus;
    struct imports imports;

    struct loop *loop;
    struct event *socket;
    struct buffer report;
    int early_output_fd; /* has what was printed before the hook ran */

    struct order *unborn; /* the one that it is forking */
    struct event *cord;
    /* Called from the loop when the state has changed, or `unborn` is settled. */
    void (*changed)(void *context);
    void *context;
};

/* Starts it as that order's rank would have been. `env` is that rank's. */
struct parent *parent_start(struct loop *loop, const struct order *order, const struct strv *env,
                            void (*changed)(void *context), void *context);
struct outset parent_outset(const struct parent *parent);
/* It must be ready, and have no `unborn`. */
void parent_fork(struct parent *parent, struct order *order);
/* Forgets `unborn`, which then exits by itself. */
void parent_cancel(struct parent *parent);
void parent_note_exit(struct parent *parent, int wait_status);
/* A ready one then exits. */
void parent_dismiss(struct parent *parent);
void parent_destroy(struct parent *parent);
