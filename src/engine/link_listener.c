#include "engine/link_listener.h"

#include "agent/host/interfaces.h"
#include "base/file.h"
#include "base/listener.h"
#include "base/socket.h"
#include "job/bounds.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

/* An agent calls on each of our addresses at once. Beyond that, the oldest callers make room. */
enum { MOST_ADDRESSES = 16, ROOM_FOR_STRANGERS = 128 };

struct caller {
    TAILQ_ENTRY(caller) others;
    struct link_listener *listener;
    struct event *watcher;
    struct greeting greeting;
    size_t heard; /* of the hello, and once that is answered of the claim */
    bool was_answered;
};

struct link_listener {
    struct ticket ticket;
    struct listener *socket;
    link_listener_admit_fn *admit;
    void *context;
    TAILQ_HEAD(, caller) callers;
    size_t caller_count;
    size_t expected; /* agents that are still to come */
    bool has_met_stranger;
};

static void forget(struct caller *caller)
{
    TAILQ_REMOVE(&caller->listener->callers, caller, others);
    caller->listener->caller_count--;
    watcher_close(&caller->watcher);
    free(caller);
}

static void answer(struct caller *caller, int fd)
{
    struct greeting *greeting = &caller->greeting;
    caller->was_answered = true;
    caller->heard = 0;
    if (!cipher_make_answer(greeting, caller->listener->ticket.key) ||
        write(fd, &greeting->answer, sizeof greeting->answer) != sizeof greeting->answer)
        forget(caller);
}

static void judge(struct caller *caller, int fd)
{
    struct link_listener *listener = caller->listener;
    struct cipher *cipher = cipher_accept_claim(&caller->greeting, listener->ticket.key);
    if (cipher) {
        event_release(&caller->watcher);
        listener->expected -= listener->expected > 0;
        listener->admit(listener->context, caller->greeting.claim.name, fd, cipher);
    }
    forget(caller);
}

static void on_readable(EVENT_ARGS)
{
    struct caller *caller = context;
    struct greeting *greeting = &caller->greeting;
    char *part = caller->was_answered ? (char *)&greeting->claim : (char *)&greeting->hello;
    size_t size = caller->was_answered ? sizeof greeting->claim : sizeof greeting->hello;
    ssize_t got = read(event_fd, part + caller->heard, size - caller->heard);
    if (got < 0 && errno == EAGAIN)
        return;
    caller->heard += got > 0 ? (size_t)got : 0;
    if (got <= 0 && caller->was_answered)
        caller->listener->has_met_stranger = true;
    if (got <= 0)
        forget(caller);
    else if (caller->heard == size)
        (caller->was_answered ? judge : answer)(caller, event_fd);
}

static void drop_oldest(void *context)
{
    struct link_listener *listener = context;
    if (listener->caller_count)
        forget(TAILQ_FIRST(&listener->callers));
}

static void on_caller(void *context, int fd)
{
    struct link_listener *listener = context;
    if (listener->caller_count >=
        (min_size(listener->expected, MAX_HOSTS) * listener->ticket.addresses.count) +
            ROOM_FOR_STRANGERS)
        drop_oldest(listener);
    if (listener->expected == 0) {
        close(fd);
        return;
    }
    fd_set_nonblocking(fd);
    socket_send_promptly(fd);
    struct caller *caller = mem_array(1, sizeof *caller);
    caller->listener = listener;
    caller->watcher = loop_watcher(fd, EV_READ, on_readable, caller);
    event_add(caller->watcher, NULL);
    TAILQ_INSERT_TAIL(&listener->callers, caller, others);
    listener->caller_count++;
}

/* Physical interfaces come first, since a container host can have hundreds of
 * virtual interfaces. */
static int list_addresses(struct strv *addresses, struct error *err)
{
    struct interfaces own = {0};
    int result = interfaces_read(&own, NULL, err);
    for (int cards = 1; cards >= 0; cards--)
        for (size_t i = 0; i < own.count && addresses->count < MOST_ADDRESSES; i++)
            if (own.items[i].has_device == cards)
                strv_add(addresses, own.items[i].address);
    interfaces_free(&own);
    return result;
}

static int listen_on(struct link_listener *listener, uint32_t port, struct error *err)
{
    int fd = socket_bind_everywhere(port, true);
    if (fd >= 0 && listen(fd, UINT16_MAX) < 0)
        fd_close(&fd);
    if (fd < 0)
        return fail(err,
                    "cannot listen for agents on TCP port %u: %s; choose another with --link-port",
                    port, strerror(errno));
    listener->ticket.port = socket_port(fd);
    listener->socket =
        listener_create(fd, (struct listener_handlers){on_caller, drop_oldest, listener});
    return 0;
}

struct link_listener *link_listener_open_for(const struct ticket *ticket, size_t expected,
                                             link_listener_admit_fn *admit, void *context,
                                             struct error *err)
{
    struct link_listener *listener = mem_array(1, sizeof *listener);
    *listener = (struct link_listener){.admit = admit, .context = context, .expected = expected};
    TAILQ_INIT(&listener->callers);
    memcpy(listener->ticket.key, ticket->key, sizeof ticket->key);
    strv_add_all(&listener->ticket.addresses, &ticket->addresses);
    if (listen_on(listener, ticket->port, err) == 0)
        return listener;
    link_listener_close(listener);
    return NULL;
}

struct link_listener *link_listener_open(const char *address, uint32_t port, size_t expected,
                                         link_listener_admit_fn *admit, void *context,
                                         struct error *err)
{
    struct ticket ticket = {.port = port};
    randombytes_buf(ticket.key, sizeof ticket.key);
    if (address)
        strv_add(&ticket.addresses, address);
    struct link_listener *listener =
        address || list_addresses(&ticket.addresses, err) == 0
            ? link_listener_open_for(&ticket, expected, admit, context, err)
            : NULL;
    strv_free(&ticket.addresses);
    return listener;
}

void link_listener_close(struct link_listener *listener)
{
    if (!listener)
        return;
    for (struct caller *at = TAILQ_FIRST(&listener->callers), *next; at; at = next) {
        next = TAILQ_NEXT(at, others);
        forget(at);
    }
    listener_close(&listener->socket);
    strv_free(&listener->ticket.addresses);
    free(listener);
}

const struct ticket *link_listener_ticket(const struct link_listener *listener)
{
    return &listener->ticket;
}

bool link_listener_has_met_stranger(const struct link_listener *listener)
{
    return listener->has_met_stranger;
}
