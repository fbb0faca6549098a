#include "link/channel.h"

#include "base/file.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { BEATS_PER_TIMEOUT = 10, READ_SIZE = 128 << 10, KEPT_CAPACITY = 256 << 10 };
#define LONGEST_BEAT (5 * SECOND)

struct channel {
    struct channel_handlers handlers;
    int read_fd;
    int write_fd;
    struct event *readable;
    struct event *writable;
    struct event *beat;
    millis beat_interval;
    /* Beats are counted and not seconds, so that time under Ctrl-Z does not count as silence. */
    int64_t silent_beats;
    struct buffer partial;
    struct buffer out;
    size_t sent; /* of `out` */
    bool write_failed;
    bool has_oversized_message;
    bool is_quiet;

    struct cipher *cipher; /* or NULL */
};

static int deliver(void *context, const struct frame *frame, struct error *err)
{
    struct channel *channel = context;
    struct message message;
    if (!channel_is_open(channel))
        return 0;
    if (message_decode(frame, &message, err) < 0)
        return -1;
    channel->handlers.received(channel->handlers.context, &message);
    message_free(&message);
    return 0;
}

static void report_closed(struct channel *channel, const char *problem)
{
    if (!channel_is_open(channel))
        return;
    channel_close(channel);
    channel->handlers.closed(channel->handlers.context, problem);
}

static int feed(struct channel *channel, const char *bytes, size_t length, struct error *err)
{
    if (!channel->cipher)
        return frame_feed(&channel->partial, bytes, length, deliver, channel, err);
    struct buffer plain = {0};
    int result = cipher_unwrap(channel->cipher, bytes, length, &plain, err);
    if (result == 0 && plain.length)
        result = frame_feed(&channel->partial, plain.data, plain.length, deliver, channel, err);
    buffer_free(&plain);
    return result;
}

static void on_readable(EVENT_ARGS)
{
    static char bytes[READ_SIZE]; /* shared, so that an idle channel holds no memory */
    struct channel *channel = context;
    ssize_t got = read(channel->read_fd, bytes, sizeof bytes);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    channel->silent_beats = 0;
    struct error err;
    if (got <= 0)
        report_closed(channel, NULL);
    else if (feed(channel, bytes, (size_t)got, &err) < 0)
        report_closed(channel, err.text);
}

/* Passed from channel to channel, so that an idle one holds no memory. */
static struct buffer spare;

static void give_back(struct buffer *out)
{
    if (out->capacity > spare.capacity && out->capacity <= KEPT_CAPACITY) {
        buffer_free(&spare);
        spare = (struct buffer){out->data, 0, out->capacity};
        *out = (struct buffer){0};
    }
    buffer_free(out);
}

static void forget_sent(struct channel *channel)
{
    if (channel->sent == channel->out.length)
        give_back(&channel->out);
    else if (channel->sent >= channel->out.length / 2)
        buffer_drop_front(&channel->out, channel->sent);
    else
        return;
    channel->sent = 0;
}

void channel_flush(struct channel *channel)
{
    if (!channel_is_open(channel) || channel->sent == channel->out.length)
        return;
    ssize_t wrote = write(channel->write_fd, channel->out.data + channel->sent,
                          channel->out.length - channel->sent);
    /* The peer's last messages may still be unread, so only a read reports the end. */
    channel->write_failed = wrote < 0 && errno != EAGAIN && errno != EINTR;
    if (channel->write_failed)
        channel->sent = channel->out.length;
    else if (wrote > 0)
        channel->sent += (size_t)wrote;
    forget_sent(channel);
    if (channel->out.length)
        event_add(channel->writable, NULL);
    else
        event_del(channel->writable);
}

static void on_writable(EVENT_ARGS)
{
    struct channel *channel = context;
    if (channel->has_oversized_message)
        report_closed(channel, "a message exceeds the link's limit of 16 MiB");
    else
        channel_flush(channel);
}

void channel_send(struct channel *channel, const struct message *message)
{
    if (!channel_is_open(channel) || channel->write_failed)
        return;
    if (!channel->out.data) {
        channel->out = spare;
        spare = (struct buffer){0};
        event_active(channel->writable, EV_WRITE, 0);
    }

    struct buffer plain = {0};
    struct buffer *frames = channel->cipher ? &plain : &channel->out;
    size_t start = frames->length;
    message_encode(message, frames);
    if (frames->length - start > FRAME_HEADER_SIZE + FRAME_MAX_PAYLOAD) {
        /* The receiver would drop the link. The sender's own loop reports the cause instead. */
        frames->length = start;
        channel->has_oversized_message = true;
        event_active(channel->writable, EV_WRITE, 0);
    }
    if (plain.length)
        cipher_wrap(channel->cipher, plain.data, plain.length, &channel->out);
    buffer_free(&plain);
}

static void on_beat(EVENT_ARGS)
{
    struct channel *channel = context;
    timer_start(channel->beat, channel->beat_interval);
    if (channel->out.length == 0 && !channel->is_quiet)
        channel_send(channel, &(struct message){.type = MSG_HEARTBEAT});
    /* The last message may have come just before the first silent beat. */
    millis silence = channel->silent_beats++ * channel->beat_interval;
    if (silence > 0)
        channel->handlers.silent(channel->handlers.context, silence);
}

void channel_keep_alive(struct channel *channel, millis lost_timeout)
{
    channel->beat_interval = min_millis((lost_timeout / BEATS_PER_TIMEOUT) + 1, LONGEST_BEAT);
    if (channel_is_open(channel))
        timer_start(channel->beat, channel->beat_interval);
}

void channel_stay_quiet(struct channel *channel)
{
    channel->is_quiet = true;
}

struct channel *channel_create(int read_fd, int write_fd, struct channel_handlers handlers)
{
    struct channel *channel = mem_array(1, sizeof *channel);
    channel->handlers = handlers;
    channel->read_fd = read_fd;
    channel->write_fd = write_fd;
    fd_set_nonblocking(read_fd);
    fd_set_nonblocking(write_fd);
    channel->readable = loop_watcher(read_fd, EV_READ, on_readable, channel);
    channel->writable = loop_watcher(write_fd, EV_WRITE, on_writable, channel);
    channel->beat = loop_timer(on_beat, channel);
    event_add(channel->readable, NULL);
    return channel;
}

void channel_encrypt(struct channel *channel, struct cipher *cipher)
{
    channel->cipher = cipher;
}

bool channel_is_open(const struct channel *channel)
{
    return channel && channel->read_fd >= 0;
}

void channel_close(struct channel *channel)
{
    if (!channel_is_open(channel))
        return;
    channel_flush(channel);
    event_release(&channel->readable);
    event_release(&channel->writable);
    event_release(&channel->beat);
    if (channel->write_fd != channel->read_fd)
        fd_close(&channel->write_fd);
    fd_close(&channel->read_fd);
}

void channel_destroy(struct channel *channel)
{
    if (!channel)
        return;
    channel_close(channel);
    buffer_free(&channel->partial);
    cipher_destroy(channel->cipher);
    buffer_free(&channel->out);
    free(channel);
}
