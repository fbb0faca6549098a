/* The event loop: libevent, plus signals and the reaping of children. */
#pragma once

#include "base/duration.h"
#include "base/error.h"

#include <event2/event.h>
#include <sys/types.h>

struct signal_origin {
    pid_t sender;
    int value; /* given to sigqueue */
};

struct loop_handlers {
    void (*signalled)(void *context, int number, struct signal_origin origin);
    void (*child_ended)(void *context, pid_t pid, int wait_status);
    /* Optional: after each batch of ended children. */
    void (*children_reaped)(void *context);
    void *context;
};

struct loop;

/* `signals` ends with 0. Returns NULL with the error set. */
struct loop *loop_create(const int *signals, struct loop_handlers handlers, struct error *err);
void loop_destroy(struct loop *loop);
/* Waits for events and handles one batch of them. */
void loop_turn(struct loop *loop);
/* Whether this process has any child left, dead or alive. */
bool loop_has_children(void);

/* Events start idle: event_add or timer_start arms them. Watchers persist, timers fire once. */
struct event *loop_watcher(struct loop *loop, int fd, short what, event_callback_fn ready,
                           void *context);
struct event *loop_timer(struct loop *loop, event_callback_fn fired, void *context);
void timer_start(struct event *timer, millis delay);
bool timer_is_running(const struct event *timer);
/* Frees *event if there is one, and clears the pointer. */
void event_release(struct event **event);
/* The same for a watcher that owns its descriptor. */
void watcher_close(struct event **watcher);

/* The parameters of an event_callback_fn, for the many that need only their context. */
#define EVENT_ARGS                                                                                 \
    int event_fd __attribute__((unused)), short event_kind __attribute__((unused)), void *context
