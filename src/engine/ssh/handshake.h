/* Holds the bootstrap's conversation on a new connection. It has no timeout of its own. */
#pragma once

#include "base/loop.h"
#include "engine/bootstrap.h"

struct handshake {
    const struct bootstrap *bootstrap;
    /* Gets the descriptor, on which the agent speaks next. */
    void (*succeeded)(void *context, int fd);
    void *context;

    bool greeted;        /* the login worked and ran our command */
    char *failure;       /* what the script said was wrong, or NULL */
    struct buffer noise; /* the end of what start-up files printed */
    struct buffer line;
    struct event *readable;
    struct bufferevent *writer;
};

/* The caller fills in the first three fields, and zeroes the others. Takes over the descriptor. */
void handshake_begin(struct handshake *handshake, int fd);
/* Reads what has arrived, for when ssh has ended. */
void handshake_catch_up(struct handshake *handshake);
/* Closes the descriptor unless it was handed on, and zeroes everything. */
void handshake_reset(struct handshake *handshake);
