/* Moves the compile caches that would lie on a network file system to a local disk.
 *
 * One archive on the network file system carries the caches to a spare, and to the hosts of the
 * next job. */
#pragma once

#include "agent/host/exec_env.h"
#include "base/capture.h"
#include "base/worker.h"
#include "link/channel.h"

/* The first field is filled in, and the others are zero. */
struct compile_caches {
    struct channel *channel; /* for warnings */
    struct exec_env *exec_env;
    struct worker storage_reader;
    struct event *storage_timer;
    char *directory; /* on the local disk; NULL if no cache has been moved */
    char *archive;
    struct capture_batch *copying; /* NULL unless the archive is being read or written */
    bool is_saving;
    void (*done)(void *context);
    void *context;
};

/* Sets the variables in `exec_env`, fills the caches, and calls `done`, perhaps before
 * it returns. */
void compile_caches_open(struct compile_caches *caches, struct exec_env *exec_env,
                         void (*done)(void *context), void *context);
/* Gives up the opening, whose `done` is then not called. A saving goes on. */
void compile_caches_abandon(struct compile_caches *caches);
/* Renews the archive if the ranks have compiled something. If `copying` is then set, `done` is
 * called once the archive is written. */
void compile_caches_save(struct compile_caches *caches, millis longest, void (*done)(void *context),
                         void *context);
void compile_caches_free(struct compile_caches *caches);
