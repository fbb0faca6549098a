#include "agent/ranks/streams.h"

#include "base/file.h"
#include "base/log_file.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { READ_SIZE = 64 << 10, KEPT_AT_CUT = 256 << 10, LONGEST_RECLAIMED = 4096 };

static void send_bytes(struct rank_output *output, const char *bytes, size_t length)
{
    struct output piece = {output->rank, output->stream, {bytes, length}};
    if (output->divert)
        output->divert(output->context, &piece);
    else
        channel_send(output->channel, &(struct message){.type = MSG_OUTPUT, .output = piece});
    output->credit -= (int64_t)length;
}

static bool can_send(const struct rank_output *output)
{
    return output->credit > 0 && spool_length(&output->spool) == 0;
}

/* A spool that is not empty takes the newer bytes too, as they must not overtake. */
static void follow_room(struct rank_output *output)
{
    bool can_spool =
        (output->may_spool || spool_length(&output->spool)) && !spool_is_full(&output->spool);
    if (output->readable && (can_send(output) || can_spool))
        event_add(output->readable, NULL);
    else if (output->readable)
        event_del(output->readable);
}

static void pass_on(struct rank_output *output, const char *bytes, size_t length, bool spools)
{
    if (spools)
        spool_add(&output->spool, bytes, length);
    else
        send_bytes(output, bytes, length);
    if (!can_send(output))
        follow_room(output);
}

/* Returns how many bytes it has read. */
static size_t read_pipe(struct rank_output *output, size_t most, bool spools)
{
    static char bytes[READ_SIZE + 1];
    ssize_t got = read(event_get_fd(output->readable), bytes, min_size(most, READ_SIZE));
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        rank_output_close(output);
    if (got <= 0)
        return 0;
    bytes[got] = '\0';
    pass_on(output, bytes, (size_t)got, spools);
    output->read(output->owner, output->stream, (struct bytes){bytes, (size_t)got});
    return (size_t)got;
}

static void on_output(EVENT_ARGS)
{
    struct rank_output *output = context;
    read_pipe(output, can_send(output) ? (size_t)output->credit : READ_SIZE, !can_send(output));
    if (spool_is_full(&output->spool))
        output->spool_changed(output->owner);
}

void rank_output_open(struct rank_output *output, int fd)
{
    fd_set_nonblocking(fd);
    output->readable = loop_watcher(fd, EV_READ, on_output, output);
    follow_room(output);
}

static void send_spooled(struct rank_output *output, bool needs_credit)
{
    if (spool_length(&output->spool) == 0)
        return;
    struct buffer piece = {0};
    while (spool_length(&output->spool) && (output->credit > 0 || !needs_credit)) {
        piece.length = 0;
        spool_take(&output->spool,
                   needs_credit ? min_size((size_t)output->credit, READ_SIZE) : READ_SIZE, &piece);
        send_bytes(output, piece.data, piece.length);
    }
    buffer_free(&piece);
    if (spool_length(&output->spool) == 0)
        output->spool_changed(output->owner);
}

void rank_output_grant(struct rank_output *output, int64_t amount)
{
    output->credit += amount;
    send_spooled(output, true);
    follow_room(output);
}

void rank_output_allow_spooling(struct rank_output *output, bool may_spool)
{
    output->may_spool = may_spool;
    follow_room(output);
}

void rank_output_drain(struct rank_output *output)
{
    int waiting = 0;
    if (!output->readable || ioctl(event_get_fd(output->readable), FIONREAD, &waiting) < 0)
        return;
    for (size_t left = (size_t)waiting, got = 1; left && got; left -= got)
        got = read_pipe(output, left, spool_length(&output->spool) > 0);
}

void rank_output_insert(struct rank_output *output, const char *text)
{
    rank_output_drain(output);
    pass_on(output, text, strlen(text), spool_length(&output->spool) > 0);
}

void rank_output_cut_spool(struct rank_output *output, const char *why)
{
    uint64_t left_out = spool_drop(&output->spool, KEPT_AT_CUT);
    if (left_out) {
        struct buffer line = {0};
        buffer_add_text(&line, "\n");
        log_file_add_gap_line(&line, left_out, why);
        send_bytes(output, line.data, line.length);
        buffer_free(&line);
    }
    send_spooled(output, false);
}

void rank_output_close(struct rank_output *output)
{
    watcher_close(&output->readable);
}

static void on_input_written(struct bufferevent *pipe, void *context)
{
    (void)pipe;
    struct rank_stdin *input = context;
    if (input->unreceipted)
        channel_send(input->channel,
                     &(struct message){.type = MSG_INPUT_TAKEN, .input_taken = input->unreceipted});
    input->unreceipted = 0;
}

/* The other end is opened anew, so that only ours is non-blocking. If the rank reads no more, the
 * pipe fills, and with no receipt the controller reads no more of its own input. */
void rank_stdin_open(struct rank_stdin *input, const int ends[2])
{
    rank_stdin_close(input); /* sync runs several commands with input under one agent */
    fd_close(&input->unread_fd);
    char *path = str_format("/proc/self/fd/%d", ends[0]);
    input->unread_fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    free(path);
    input->pipe = loop_stream(ends[1], true);
    bufferevent_setcb(input->pipe, NULL, on_input_written, NULL, input);
}

void rank_stdin_reclaim_line(const struct rank_stdin *input)
{
    char line[LONGEST_RECLAIMED];
    size_t length = 0;
    while (length < sizeof line && (length == 0 || line[length - 1] != '\n') &&
           read(input->unread_fd, line + length, 1) == 1)
        length++;
    channel_send(input->channel,
                 &(struct message){.type = MSG_INPUT_RECLAIMED, .input = {line, length}});
}

void rank_stdin_write(struct rank_stdin *input, struct bytes bytes)
{
    if (bytes.length == 0)
        rank_stdin_close(input);
    if (input->pipe && bufferevent_write(input->pipe, bytes.data, bytes.length) == 0)
        input->unreceipted += (uint32_t)bytes.length;
}

void rank_stdin_close(struct rank_stdin *input)
{
    if (input->pipe)
        bufferevent_free(input->pipe);
    input->pipe = NULL;
}
