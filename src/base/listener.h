/* Accepts connections on a listening socket. */
#pragma once

#include <stdbool.h>

struct listener;

struct listener_handlers {
    void (*accepted)(void *context, int fd); /* owns the descriptor, which is blocking */
    void (*out_of_files)(void *context);     /* optional; may close descriptors */
    void *context;
};

/* Takes over the socket, on which listen has been called. */
struct listener *listener_create(int fd, struct listener_handlers handlers);
/* While the listener is paused, connections wait in the kernel's queue. */
void listener_pause(struct listener *listener, bool is_paused);
/* Sets *listener to NULL. Does nothing if it is NULL already. */
void listener_close(struct listener **listener);
