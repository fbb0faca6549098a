/* One Python process that has imported the modules of --preload, and forks ranks. The manual calls
 * this server the parent.
 *
 * The server's standard input is a socket, on which each word ends with NUL. The agent first sends
 * its own process id, the system call numbers of set_mempolicy and memfd_create, the names of the
 * variables that differ between ranks, the modules, and the words of an earlier server's "retry".
 *
 * The server reports once, in one of three ways:
 *   "ready", the count of the program's arguments that may differ, why some imports are left to
 *     the ranks, and the variables whose values the imports keep;
 *   "retry", and words that tell the next server where to stop;
 *   "plain" or "failed", and why.
 * Until that report, the server prints to descriptors 4 and 5, which are its first rank's streams.
 *
 * For each rank, the agent then sends three streams and a new socket. On that socket the server
 * answers with the rank's process id. By then the rank is the agent's child. The rank reads its
 * CPUs, memory node, arguments and variables from the same socket, and exits if nothing comes. */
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
    FORK_SERVER_GONE,    /* it was ready, but has ended or failed to fork */
};

struct fork_server {
    enum fork_server_state state;
    char *problem;      /* why it is unfit, has failed, or leaves some imports to the ranks */
    struct strv limits; /* for the next server, if this one has gone too far */
    struct subprocess python;
    pid_t session; /* equal to python.pid, but kept after Python has ended */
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

/* Starts a server as the requested rank would have been started. `env` is that rank's. */
struct fork_server *fork_server_start(const struct spawn_request *request, const struct strv *env,
                                      const struct strv *limits, void (*changed)(void *context),
                                      void *context);
struct start_key fork_server_start_key(const struct fork_server *server);
/* The server must be ready. */
void fork_server_fork(struct fork_server *server, struct spawn_request *request);
bool fork_server_is_forking(const struct fork_server *server, const struct spawn_request *request);
/* Forgets the ranks that are being forked, which then exit by themselves. */
void fork_server_cancel(struct fork_server *server);
/* Closes the socket. A server that is ready then exits. */
void fork_server_dismiss(struct fork_server *server);
void fork_server_destroy(struct fork_server *server);
