#include "agent/dial.h"

#include "base/file.h"
#include "base/loop.h"
#include "base/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct dial_attempt {
    struct dial *dial;
    char *address;
    struct event *socket; /* NULL once the attempt has failed */
    struct greeting greeting;
    size_t heard; /* of the answer */
    const char *problem;
};

struct dial {
    struct dial **handle;
    struct ticket ticket; /* without its addresses */
    char *own_name;
    struct dial_attempt *attempts;
    size_t count;
    size_t open;
    struct event *timer;
    bool has_met_stranger;
    dial_done_fn *done;
    void *context;
};

static void finish(struct dial *dial, int fd, struct cipher *cipher, const struct error *err)
{
    *dial->handle = NULL;
    dial->done(dial->context, fd, cipher, err);
    dial_cancel(&dial);
}

static void on_failed(EVENT_ARGS)
{
    struct dial *dial = context;
    struct buffer tried = {0};
    struct error err;
    for (size_t i = 0; i < dial->count; i++)
        buffer_printf(&tried, "%s%s (%s)", i ? ", " : "", dial->attempts[i].address,
                      dial->attempts[i].problem);
    error_set(&err, "port %u at %.1000s", dial->ticket.port, buffer_text(&tried));
    buffer_free(&tried);
    err.kind = dial->has_met_stranger ? ERROR_OTHER_KEY : ERROR_FAILED;
    finish(dial, -1, NULL, &err);
}

static void give_up(struct dial_attempt *attempt, const char *problem)
{
    attempt->problem = problem;
    watcher_close(&attempt->socket);
    if (--attempt->dial->open == 0)
        timer_start(attempt->dial->timer, 0);
}

static void on_answer(EVENT_ARGS)
{
    struct dial_attempt *attempt = context;
    struct dial *dial = attempt->dial;
    struct greeting *greeting = &attempt->greeting;
    ssize_t got = read(event_fd, (char *)&greeting->answer + attempt->heard,
                       sizeof greeting->answer - attempt->heard);
    attempt->heard += got > 0 ? (size_t)got : 0;
    if (got > 0 && attempt->heard < sizeof greeting->answer)
        return;
    struct cipher *cipher =
        got > 0 ? cipher_make_claim(greeting, dial->ticket.key, dial->own_name) : NULL;
    if (!cipher) {
        dial->has_met_stranger = dial->has_met_stranger || got >= 0;
        give_up(attempt, got < 0    ? strerror(errno)
                         : got == 0 ? "it hangs up"
                                    : "it has another key or id, or is not rankrun");
        return;
    }
    socket_send_promptly(event_fd);
    fd_write_all(event_fd, (const char *)&greeting->claim, sizeof greeting->claim);
    event_release(&attempt->socket);
    finish(dial, event_fd, cipher, NULL);
}

static void on_connected(EVENT_ARGS)
{
    struct dial_attempt *attempt = context;
    event_release(&attempt->socket);
    attempt->socket = loop_watcher(event_fd, EV_READ, on_answer, attempt);
    event_add(attempt->socket, NULL);
    cipher_make_hello(&attempt->greeting);
    if (write(event_fd, &attempt->greeting.hello, sizeof attempt->greeting.hello) < 0)
        give_up(attempt, strerror(errno));
}

void dial_start(struct dial **handle, const struct ticket *ticket, const char *own_name,
                millis timeout, dial_done_fn *done, void *context)
{
    struct dial *dial = *handle = mem_array(1, sizeof *dial);
    size_t count = ticket->addresses.count;
    *dial = (struct dial){.handle = handle,
                          .ticket = *ticket,
                          .own_name = str_copy(own_name),
                          .attempts = mem_array(count, sizeof *dial->attempts),
                          .count = count,
                          .timer = loop_timer(on_failed, dial),
                          .done = done,
                          .context = context};
    dial->ticket.addresses = (struct strv){0};
    for (size_t i = 0; i < count; i++) {
        struct dial_attempt *attempt = &dial->attempts[i];
        *attempt = (struct dial_attempt){
            .dial = dial, .address = str_copy(ticket->addresses.items[i]), .problem = "no answer"};
        int fd = socket_start_connecting(attempt->address, ticket->port, &attempt->problem);
        if (fd < 0)
            continue;
        attempt->socket = loop_watcher(fd, EV_WRITE, on_connected, attempt);
        event_add(attempt->socket, NULL);
        dial->open++;
    }
    timer_start(dial->timer, dial->open ? timeout : 0);
}

void dial_cancel(struct dial **handle)
{
    struct dial *dial = *handle;
    if (!dial)
        return;
    for (size_t i = 0; i < dial->count; i++) {
        watcher_close(&dial->attempts[i].socket);
        free(dial->attempts[i].address);
    }
    event_release(&dial->timer);
    free(dial->attempts);
    free(dial->own_name);
    free(dial);
    *handle = NULL;
}

struct awaited_dial {
    struct dial *dial;
    int fd;
    struct cipher *cipher;
    struct error *err;
};

static void keep_result(void *context, int fd, struct cipher *cipher, const struct error *err)
{
    struct awaited_dial *awaited = context;
    awaited->fd = fd;
    awaited->cipher = cipher;
    if (err)
        *awaited->err = *err;
}

static bool is_over(void *context)
{
    return !((struct awaited_dial *)context)->dial;
}

struct cipher *dial_controller(const struct ticket *ticket, const char *own_name, millis timeout,
                               int *fd, struct error *err)
{
    struct awaited_dial awaited = {.err = err};
    dial_start(&awaited.dial, ticket, own_name, timeout, keep_result, &awaited);
    loop_run(is_over, &awaited, NEVER);
    *fd = awaited.fd;
    return awaited.cipher;
}
