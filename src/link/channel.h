/* Messages over descriptors, with heartbeats.
 *
 * A channel always reads and never blocks. The ranks' output is limited by credit (MSG_CREDIT), so
 * a control message waits behind a bounded amount of output. */
#pragma once

#include "base/loop.h"
#include "link/cipher.h"
#include "link/message.h"

struct channel_handlers {
    void (*received)(void *context, struct message *message);
    /* `problem` is NULL when the other side simply closed. */
    void (*closed)(void *context, const char *problem);
    /* After channel_keep_alive, called at every heartbeat while the other side is silent. */
    void (*silent)(void *context, millis silence);
    void *context;
};

struct channel;

/* Takes over the descriptors, which may be the same one. */
struct channel *channel_create(int read_fd, int write_fd, struct channel_handlers handlers);
/* Must be called before anything is sent. Takes over the cipher, which may be NULL. */
void channel_encrypt(struct channel *channel, struct cipher *cipher);
/* May be called in a handler. Afterwards no handler is called, and sending does nothing. */
void channel_close(struct channel *channel);
/* Must not be called in one of the channel's handlers. */
void channel_destroy(struct channel *channel);
bool channel_is_open(const struct channel *channel);

/* Sends heartbeats often enough for a peer with this --lost-timeout. */
void channel_keep_alive(struct channel *channel, millis lost_timeout);
/* Stops the channel's own heartbeats, for a proxy that forwards another channel's. Silence is still
 * reported. */
void channel_stay_quiet(struct channel *channel);

/* Queues the message; it is written when the current turn of the loop ends. */
void channel_send(struct channel *channel, const struct message *message);
/* Writes now what can be written without waiting. */
void channel_flush(struct channel *channel);
