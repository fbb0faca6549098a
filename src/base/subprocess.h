/* Starts children, reaps them, and calls back when one has ended. A child without a `struct
 * subprocess`, such as an orphan that this process has inherited, is reaped without a callback. */
#pragma once

#include "base/process.h"

#include <sys/queue.h>

/* Zeroed before its first use. It must not move, or be freed, while it has a pid. */
struct subprocess {
    pid_t pid; /* 0 unless the child is running and followed */
    bool has_ended;
    int wait_status;
    uint64_t peak_memory; /* in bytes, of the child or of a descendant that it has waited for */
    void (*ended)(void *context);
    void *context;
    LIST_ENTRY(subprocess) neighbours;
};

/* `ended` may be NULL. `child` may be NULL if the child's end is of no interest. Returns -1 with
 * errno set. */
int subprocess_start(struct subprocess *child, const struct spawn *spawn,
                     void (*ended)(void *context), void *context);
/* Follows a child that another process has forked for this one. Returns false if `pid` is not this
 * process's child. */
bool subprocess_adopt(struct subprocess *child, pid_t pid, void (*ended)(void *context),
                      void *context);
/* The child runs on, and its callback is never called. */
void subprocess_forget(struct subprocess *child);
/* Kills the child's process group, and forgets the child. Does nothing once the child has ended. */
void subprocess_kill(struct subprocess *child);
/* Runs the loop until the child has ended, and kills the child after `longest`. */
void subprocess_wait(struct subprocess *child, millis longest);

/* For a subreaper, which must also know of children that it has not started. */
struct reaping_observer {
    void (*reaping)(void *context, pid_t pid, int wait_status); /* before the child's callback */
    void (*reaped)(void *context);                              /* after each batch of children */
    void *context;
};

/* A zeroed observer ends the observing. */
void subprocess_observe(struct reaping_observer observer);
/* Whether this process has any child left, dead or alive. */
bool subprocess_any_exists(void);
