/* The process's one event loop: libevent, and signals as events.
 *
 * No callback may block or wait. Work that takes time runs in a child (subprocess.h) or on a thread
 * (worker.h, sink.h). A command that goes step by step waits between its steps with loop_run. The
 * loop is made at its first use, so a process that forks must fork before that use. */
#pragma once

#include "base/duration.h"

#include <event2/event.h>
#include <stdbool.h>
#include <sys/types.h>

/* Handles events until `is_done` returns true, which is asked before each batch of events.
 * Returns false if `longest` passes first. `is_done` may be NULL, and `longest` may be NEVER.
 * A call from within the loop is a bug, and aborts. */
bool loop_run(bool (*is_done)(void *context), void *context, millis longest);
/* For libevent's own objects. */
struct event_base *loop_base(void);

struct signal_origin {
    pid_t sender;
    int value; /* given to sigqueue */
};

typedef void signal_fn(void *context, int number, struct signal_origin origin);

/* From here on these signals are blocked, and go to `handler` unless that is NULL. The list ends
 * with 0. */
void loop_watch_signals(const int *numbers, signal_fn *handler, void *context);

/* Events start idle: event_add or timer_start arms them. Watchers persist, timers fire once. */
struct event *loop_watcher(int fd, short what, event_callback_fn ready, void *context);
struct event *loop_timer(event_callback_fn fired, void *context);
/* Buffers a descriptor, and makes it non-blocking. With `owns_fd`, the descriptor is closed in the
 * loop's next turn after bufferevent_free. */
struct bufferevent *loop_stream(int fd, bool owns_fd);
/* A delay of NEVER stops the timer. */
void timer_start(struct event *timer, millis delay);
bool timer_is_running(const struct event *timer);
/* Frees *event if there is one, and clears the pointer. */
void event_release(struct event **event);
/* The same for a watcher that owns its descriptor. */
void watcher_close(struct event **watcher);

/* The parameters of an event_callback_fn, for the many that need only their context. */
#define EVENT_ARGS                                                                                 \
    int event_fd __attribute__((unused)), short event_kind __attribute__((unused)), void *context
