/* This process's own state, and how a child is made. Children are started through subprocess.h.
 *
 * rankrun ignores no signal, and installs no handler unless it is process 1. It blocks signals and
 * reads them from its event loop. A child therefore needs only an empty signal mask to start
 * clean. */
#pragma once

#include "base/duration.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

/* What a child inherits besides its environment. */
struct process_limits {
    struct rlimit resources[RLIM_NLIMITS];
    mode_t file_mask;
};

enum { SPAWN_MOST_FDS = 6, SPAWN_NOTHING = -2 /* for a descriptor: /dev/null */ };

struct spawn {
    const char *path;
    char *const *argv;
    char *const *envp;
    int fds[SPAWN_MOST_FDS]; /* become the child's 0, 1, 2, ... */
    int fd_count;
    const int *kept_fds; /* stay open under their own numbers */
    size_t kept_fd_count;
    int death_signal;     /* sent to the child when this process dies, or 0 */
    bool as_sibling;      /* the child's parent is this process's parent */
    bool may_be_traced;   /* by its siblings, where Yama would allow only ancestors */
    const uint32_t *cpus; /* to bind the child to, if `cpu_count` is not 0 */
    size_t cpu_count;
    const uint32_t *memory_node;         /* to prefer, or NULL */
    const struct process_limits *limits; /* NULL: those that rankrun started with */
};

/* Undoes what the caller may have left: ignored signals, stray descriptors, closed standard
 * streams, a low soft limit on files. */
void process_start_clean(void);
/* Whether the caller had SIGHUP ignored, as nohup does. */
bool process_ignores_hangup(void);
/* The limits that rankrun started with. */
void process_read_limits(struct process_limits *limits);
/* Starts a child in a session of its own, out of reach of the terminal's signals and prompts.
 * Returns -1 with errno set if it could not be made or could not execute. */
pid_t process_spawn(const struct spawn *spawn);
/* A path that executes this very binary, also after its file is replaced. The caller frees it. */
char *process_own_binary(void);
bool process_has_terminal(void);
