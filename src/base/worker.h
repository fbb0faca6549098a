/* Does one piece of work on a thread, because a hung file server must not stop the event loop. */
#pragma once

#include "base/buffer.h"
#include "base/loop.h"
#include "base/strv.h"

/* Runs on the thread, so it must use no data but `words`. Appends its answer to `result`. */
typedef void worker_work_fn(const struct strv *words, struct buffer *result);

/* The owner sets the first two fields, and zeroes the others. The loop calls `done`. */
struct worker {
    void (*done)(void *context, const char *result);
    void *context;
    struct event *readable; /* NULL unless work is running */
    struct buffer result;
};

/* Does nothing while earlier work is still running. `words` ends with NULL, and is copied. */
void worker_start(struct worker *worker, worker_work_fn *work, char *const *words);
/* The thread may run on, but `done` is not called. */
void worker_forget(struct worker *worker);
/* Starts work whose result nobody waits for. */
void worker_leave(worker_work_fn *work, char *const *words);
