/* Writes on a thread of its own, so that a stalled terminal or a hung file server never stops
 * the event loop. Callers bound the queue by watching sink_is_congested. */
#pragma once

#include "base/buffer.h"
#include "base/log_file.h"
#include "base/loop.h"

#include <stdatomic.h>

/* A place to write to. A target must outlive the sink, and only the sink touches `fd`. */
struct target {
    char *path; /* opened for appending on first use; NULL for a descriptor that is given */
    int fd;
    bool needs_directory;         /* the path's directory is made before the first write */
    struct log_file *_Atomic log; /* keeps a regular file within a budget; or NULL */

    /* The first errno, or the log's first reason. Later writes are still tried: a disk may empty
     * again. */
    atomic_int error;
    atomic_size_t lost_bytes; /* besides those that the log counts */
};

/* How many bytes the sink has taken from its queue and could not write to the target. */
uint64_t target_missing(const struct target *target);

struct sink;

/* The loop calls `changed` when a target has its first error. It also calls `changed` after the
 * next batch of writes, once sink_is_congested or sink_is_empty has found bytes waiting. `changed`
 * may be NULL. */
struct sink *sink_create(void (*changed)(void *context), void *context);
/* Returns false if bytes are still waiting. The thread then keeps the sink and its targets,
 * which must not be freed. */
bool sink_destroy(struct sink *sink);

/* Writing nothing creates the file. */
void sink_write(struct sink *sink, struct target *target, const char *bytes, size_t length);
/* If a full disk has kept the end of the target's log waiting, cuts the log to make room for it. */
void sink_finish_log(struct sink *sink, struct target *target);
/* Runs on the sink's thread, with the target's path. Returns -1 with errno set. */
typedef int sink_store_fn(const char *path, struct buffer *contents);
/* Queues a call of `store`, and takes over the buffer. An earlier replacement that still waits is
 * dropped, whatever its target. */
void sink_replace(struct sink *sink, struct target *target, struct buffer *contents,
                  sink_store_fn *store);
bool sink_is_congested(struct sink *sink);
bool sink_is_empty(struct sink *sink);
/* Blocks until the sink is empty, for at most `longest`. */
void sink_wait(struct sink *sink, millis longest);
