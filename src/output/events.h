/* The process's one stream of events. The console, the run's record, check and bench subscribe. */
#pragma once

#include "supervise/run_event.h"

#include <sys/queue.h>

struct subscriber {
    void (*receive)(void *context, const struct run_event *event); /* NULL unless subscribed */
    void *context;
    bool shows_words; /* while no subscriber has this set, event texts go to stderr */
    TAILQ_ENTRY(subscriber) others;
};

/* The fields before `others` are filled in first. Subscribers are served in their order. */
void events_subscribe(struct subscriber *subscriber);
void events_unsubscribe(struct subscriber *subscriber);
void events_publish(const struct run_event *event);
/* Publishes EVENT_NOTE. */
PRINTF_LIKE(2) void note(enum log_level level, const char *format, ...);

/* The least level that -q and -v let through. */
enum log_level events_level_of(const struct job *job);
/* Sets the least level of the event texts that go straight to stderr. */
void events_set_level(enum log_level least);
