/* The idle process that keeps a host's container open while ranks run in it. */
#pragma once

#include "agent/ranks/proc_tree.h"
#include "base/buffer.h"
#include "base/loop.h"
#include "base/strv.h"
#include "base/subprocess.h"

struct container_holder {
    void (*settled)(void *context); /* the holder is ready, or its runtime has ended without one */
    void *context;
    struct subprocess runtime;
    pid_t pid;                /* inside the container; 0 until the holder is ready */
    struct pids processes;    /* all that the runtime has started until then */
    bool has_image;           /* the runtime has finished fetching the image */
    struct buffer output;     /* the end of what the runtime has printed */
    struct proc_tree earlier; /* the agent's descendants before the runtime started */
    struct event *timer;      /* NULL unless the holder is starting */
    bool is_open;             /* whether the next two descriptors are open */
    int input_fd;
    int output_fd;
};

/* Returns -1 with errno set. */
int container_holder_start(struct container_holder *holder, const struct strv *argv,
                           const struct strv *env);
/* The holder ends, and its runtime removes the container. `settled` is not called any more. */
void container_holder_release(struct container_holder *holder);
void container_holder_free(struct container_holder *holder);
