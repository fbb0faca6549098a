/* Does one piece of work on a thread, because a hung file server must not stop the event loop. */
#pragma once

#include "base/buffer.h"
#include "base/loop.h"
#include "base/strv.h"

/* On the thread. It has only its words, and adds what it has to say. */
typedef void aside_work_fn(const struct strv *words, struct buffer *result);

/* The first two fields are filled in, and the others zero. */
struct aside {
    void (*done)(void *context, const char *result);
    void *context;
    struct event *readable; /* NULL unless it is at work */
    struct buffer result;
};

/* Does nothing if it is at work still. `words` ends with NULL, and is copied. */
void aside_start(struct aside *aside, struct loop *loop, aside_work_fn *work, char *const *words);
/* The work may go on, but nothing will be heard of it. */
void aside_forget(struct aside *aside);
/* For work that nobody waits for. */
void aside_leave(aside_work_fn *work, char *const *words);
