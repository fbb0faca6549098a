/* Runs short commands to their end, and keeps what they printed. */
#pragma once

#include "base/buffer.h"
#include "base/duration.h"
#include "base/error.h"
#include "base/strv.h"

struct capture {
    const struct strv *argv; /* the first word is looked up on the PATH of `env` */
    const struct strv *env;
    const char *input; /* or NULL */
    millis timeout;
};

struct captured {
    char *failure;   /* NULL after status 0 in time; else why, with the program's last lines */
    int wait_status; /* 0 unless the command has ended by itself */
    struct buffer out;
    struct buffer err; /* only the end */
};

struct capture_batch;

/* Runs up to `width` commands at once. Each `env` and `input` must last until its command starts.
 * The loop calls `done` with one result for each command, and frees the results afterwards. *handle
 * is set until `done` is called. */
void capture_start(struct capture_batch **handle, const struct capture *captures, size_t count,
                   size_t width, void (*done)(void *context, struct captured *results),
                   void *context);
/* Kills the commands, if *handle is set. */
void capture_cancel(struct capture_batch **handle);

/* These two run the loop, so no callback may call them. A stopping signal kills the commands. */
int capture_run(struct capture capture, struct buffer *out, struct error *err);
/* Returns one result for each command. */
struct captured *capture_all(const struct capture *captures, size_t count, size_t width);
void captured_free(struct captured *results, size_t count);

/* Lets code that runs in a callback use the output of commands, although it cannot wait.
 *
 * For a command whose output is not cached yet, capture_ask starts the command and fails. The
 * caller sees that `running` is set, and discards its work so far. When `answered` is called, the
 * caller repeats that work, and capture_ask then returns the cached output. */
struct capture_cache {
    void (*answered)(void *context);
    void *context;
    struct strv questions;
    struct captured *answers;
    struct capture_batch *running; /* NULL unless the cache is waiting */
};

/* Without a cache, this is capture_run. */
int capture_ask(struct capture_cache *cache, struct capture capture, struct buffer *out,
                struct error *err);
void capture_cache_free(struct capture_cache *cache);
