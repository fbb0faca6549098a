/* A private directory at which processes that MPI's launcher starts can find a rankrun process.
 * It holds a socket, and a link to that process's binary. Every host's has the same path, so one
 * command serves them all, wherever each keeps its agent. */
#pragma once

#include "base/error.h"
#include "base/listener.h"

struct socket_dir {
    char *path; /* NULL unless open */
    struct listener *listener;
};

/* A path for a new directory. The caller frees the path. */
char *socket_dir_choose_path(void);
/* The link is called `program_name`. */
int socket_dir_open(struct socket_dir *socket_dir, const char *path, const char *program_name,
                    struct listener_handlers handlers, struct error *err);
/* Removes the directory with all its files. Connections that were made stay. */
void socket_dir_close(struct socket_dir *socket_dir);
/* Returns a blocking socket, or -1 with errno set. */
int socket_dir_connect(const char *path);
