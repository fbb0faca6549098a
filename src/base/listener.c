#include "base/listener.h"

#include "base/file.h"
#include "base/loop.h"

#include <event2/listener.h>
#include <stdlib.h>

/* A connection that cannot be accepted stays in the queue, and would wake the loop without end. */
#define PAUSE_AFTER_ERROR ((millis)20)

struct listener {
    struct evconnlistener *socket;
    struct event *retry_timer;
    struct listener_handlers handlers;
};

static void on_accepted(struct evconnlistener *socket, int fd, struct sockaddr *address, int length,
                        void *context)
{
    (void)socket;
    (void)address;
    (void)length;
    const struct listener *listener = context;
    listener->handlers.accepted(listener->handlers.context, fd);
}

static void on_error(struct evconnlistener *socket, void *context)
{
    const struct listener *listener = context;
    evconnlistener_disable(socket);
    timer_start(listener->retry_timer, PAUSE_AFTER_ERROR);
    if (listener->handlers.out_of_files)
        listener->handlers.out_of_files(listener->handlers.context);
}

static void on_retry_due(EVENT_ARGS)
{
    listener_pause(context, false);
}

struct listener *listener_create(int fd, struct listener_handlers handlers)
{
    struct listener *listener = mem_array(1, sizeof *listener);
    fd_set_nonblocking(fd);
    *listener = (struct listener){evconnlistener_new(loop_base(), on_accepted, listener,
                                                     LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC |
                                                         LEV_OPT_LEAVE_SOCKETS_BLOCKING,
                                                     0, fd),
                                  loop_timer(on_retry_due, listener), handlers};
    evconnlistener_set_error_cb(listener->socket, on_error);
    return listener;
}

void listener_pause(struct listener *listener, bool is_paused)
{
    (is_paused ? evconnlistener_disable : evconnlistener_enable)(listener->socket);
}

void listener_close(struct listener **listener)
{
    if (!*listener)
        return;
    evconnlistener_free((*listener)->socket);
    event_release(&(*listener)->retry_timer);
    free(*listener);
    *listener = NULL;
}
