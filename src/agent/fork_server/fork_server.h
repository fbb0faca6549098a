/* One Python process that has imported the modules of --preload, and forks ranks.
 *
 * Its standard input is a socket, on which words end with NUL. It is sent the agent's id, the
 * number of set_mempolicy, the names of a rank's own variables, the modules, and the words of an
 * earlier parent's "retry". It reports once, in one of three ways:
 *   "ready", the count of the program's arguments that may differ, why some imports are left to
 *     the ranks, and the variables whose values the imports keep;
 *   "retry", and words that tell another parent where to stop;
 *   "plain" or "failed", and why.
 * Until then it prints to the streams of the rank that it was started for, descriptors 4 and 5.
 *
 * For each rank it is then sent three streams and a socket, on which it answers with the id of the
 * rank, by now the agent's child. The rank waits on the socket for its CPUs, memory node, arguments
 * and identity, and exits if there are none. */
#pragma once

#include "agent/fork_server/start_key.h"
#include "agent/ranks/spawn_request.h"
#include "base/loop.h"

enum fork_server_state {
    FORK_SERVER_IMPORTING,
    FORK_SERVER_READY,
    FORK_SERVER_TOO_FAR, /* it has made an import that ranks cannot share */
    FORK_SERVER_UNFIT,   /* its ranks are to start plainly */
    FORK_SERVER_FAILED,  /* a module is not there */
    FORK_SERVER_STOPPED, /* by a signal that was meant for the ranks */
    FORK_SERVER_GONE,    /* it was ready once */
};

struct fork_server {
    enum fork_server_state state;
    char *problem;      /* why it is unfit, has failed, or leaves some imports to the ranks */
    struct strv limits; /* for the next parent, if this one has gone too far */
    struct subprocess python;
    pid_t session; /* the same id, which stays after its end */
    struct strv argv;
    struct strv env;
    struct numbers cpus;
    struct imports imports;

    struct event *socket;
    struct buffer report;
    int early_output_fd; /* has what was printed before the hook ran */

    LIST_HEAD(, forking) forkings; /* of the ranks that it has been asked for */
    /* Called from the loop when the state has changed, or a request is settled. */
    void (*changed)(void *context);
    void *context;
};

/* Starts it as the requested rank would have been. `env` is that rank's. */
struct fork_server *fork_server_start(const struct spawn_request *request, const struct strv *env,
                                      const struct strv *limits, void (*changed)(void *context),
                                      void *context);
struct start_key fork_server_start_key(const struct fork_server *server);
/* The server must be ready. */
void fork_server_fork(struct fork_server *server, struct spawn_request *request);
bool fork_server_is_forking(const struct fork_server *server, const struct spawn_request *request);
/* Forgets the ranks that are being forked, which then exit by themselves. */
void fork_server_cancel(struct fork_server *server);
/* A ready one then exits. */
void fork_server_dismiss(struct fork_server *server);
void fork_server_destroy(struct fork_server *server);
