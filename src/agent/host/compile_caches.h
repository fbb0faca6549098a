/* Moves the compile caches that would lie on a network file system to a local disk.
 *
 * One archive on that file system carries them to a spare, and to the hosts of the next job. */
#pragma once

#include "agent/host/exec_env.h"
#include "base/capture.h"

struct compile_caches {
    char *directory; /* on the local disk; NULL if no cache has been moved */
    char *archive;
    struct capture_batch *copying; /* NULL unless the archive is being read or written */
    bool is_saving;
    void (*copied)(void *context);
    void *context;
};

/* Sets the variables. If `copying` is then set, `copied` is called once the caches are filled. */
void compile_caches_open(struct compile_caches *caches, struct exec_env *exec_env,
                         void (*copied)(void *context), void *context);
/* Renews the archive if the ranks have compiled something. `copied` is called as above. */
void compile_caches_save(struct compile_caches *caches, millis longest,
                         void (*copied)(void *context), void *context);
void compile_caches_free(struct compile_caches *caches);
