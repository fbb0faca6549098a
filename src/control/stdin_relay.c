#include "control/stdin_relay.h"

#include "base/file.h"
#include "output/events.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum { PIECE_SIZE = 64 << 10, BACKGROUND_PAUSE_MS = 250, MOST_KEPT = 16 << 20 };

/* A terminal goes on after an end of file, so the thread passes that on as this line. A debugger
 * knows it too. */
#define CTRL_D "\x04\n"

struct stdin_relay {
    struct agent_group *agents;
    struct console *console;
    struct breakpoints *breakpoints;
    struct event *readable;
    bool is_piece_out;    /* rank 0 has not taken it yet */
    bool may_have_unread; /* in rank 0's pipe */
    bool is_reclaiming;
    bool has_reclaimed;
    bool ends_after_piece; /* for rank 0 */
    bool has_ended;
    bool is_terminal;
    bool may_restart;
    size_t position; /* in `history`; the bytes beyond it are still to be given again */
};

/* What earlier attempts have been sent. A process has one standard input. */
static struct {
    struct buffer bytes;
    const char *why_forgotten; /* NULL while the bytes are complete */
} history;

static void forget_history(const char *why)
{
    history.why_forgotten = why;
    buffer_free(&history.bytes);
}

/* Standard input is shared with other processes, so it cannot be made non-blocking, and a file
 * cannot be polled. A thread copies it into a pipe that can, and ends with the process. */
static void *copy_standard_input(void *argument)
{
    int fd = *(int *)argument;
    free(argument);
    char bytes[PIECE_SIZE];
    for (;;) {
        ssize_t got = read(STDIN_FILENO, bytes, sizeof bytes);
        if (got < 0 && errno == EIO && isatty(STDIN_FILENO)) /* we are a background job */
            poll(NULL, 0, BACKGROUND_PAUSE_MS);
        else if (got < 0 && (errno == EAGAIN || errno == EINTR))
            poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
        else if (got == 0 && tcgetpgrp(STDIN_FILENO) > 0)
            fd_write_all(fd, CTRL_D, strlen(CTRL_D));
        else if (got <= 0 || fd_write_all(fd, bytes, (size_t)got) < (size_t)got)
            break;
    }
    close(fd);
    return NULL;
}

/* Returns the pipe's reading end, or -1. */
static int start_copying(void)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    int *argument = mem_array(1, sizeof *argument);
    *argument = ends[1];
    pthread_t thread;
    if (pthread_create(&thread, NULL, copy_standard_input, argument) == 0) {
        pthread_detach(thread);
        return ends[0];
    }
    free(argument);
    close(ends[0]);
    close(ends[1]);
    return -1;
}

static void remember(struct stdin_relay *input, const char *bytes, size_t length)
{
    if (!input->may_restart || input->is_terminal || history.why_forgotten)
        return;
    if (history.bytes.length + length > MOST_KEPT)
        forget_history("is longer than 16 MiB");
    else
        buffer_add(&history.bytes, bytes, length);
    input->position = history.bytes.length;
}

static void send_to_rank(struct stdin_relay *input, struct bytes piece)
{
    input->is_piece_out = piece.length > 0;
    input->may_have_unread = input->may_have_unread || (piece.length && !input->is_terminal);
    agent_send(input->agents, 0, &(struct message){.type = MSG_INPUT, .input = piece});
}

static bool is_for_debugger(const struct stdin_relay *input)
{
    return input->breakpoints->count && !input->may_have_unread;
}

/* Commands that were piped in have gone to rank 0 long before the breakpoint. */
static void reclaim_if_due(struct stdin_relay *input)
{
    const struct breakpoints *breakpoints = input->breakpoints;
    if (!breakpoints->count || !breakpoints->items->is_prompting || !input->may_have_unread ||
        input->is_piece_out || input->is_reclaiming)
        return;
    input->is_reclaiming = true;
    agent_send(input->agents, 0, &(struct message){.type = MSG_RECLAIM_INPUT});
}

static void follow_room(struct stdin_relay *input)
{
    reclaim_if_due(input);
    bool has_room = is_for_debugger(input) ? input->breakpoints->typed.length < PIECE_SIZE
                                           : !input->is_piece_out && !input->is_reclaiming;
    if (!has_room || input->has_ended)
        event_del(input->readable);
    else if (input->position < history.bytes.length)
        event_active(input->readable, EV_READ, 0);
    else
        event_add(input->readable, NULL);
}

static void on_readable(EVENT_ARGS)
{
    static char bytes[PIECE_SIZE];
    struct stdin_relay *input = context;
    if (input->position < history.bytes.length) {
        struct bytes piece = {history.bytes.data + input->position,
                              min_size(history.bytes.length - input->position, PIECE_SIZE)};
        input->position += piece.length;
        send_to_rank(input, piece);
        follow_room(input);
        return;
    }
    ssize_t got = read(event_fd, bytes, sizeof bytes);
    size_t length = got > 0 ? (size_t)got : 0;
    bool is_ctrl_d = input->is_terminal && length >= strlen(CTRL_D) &&
                     memcmp(bytes + length - strlen(CTRL_D), CTRL_D, strlen(CTRL_D)) == 0;
    input->has_ended = length == 0;
    if (is_for_debugger(input))
        breakpoints_type(input->breakpoints, (struct bytes){bytes, length});
    if (!is_for_debugger(input) || length == 0) {
        length -= is_ctrl_d ? strlen(CTRL_D) : 0;
        remember(input, bytes, length);
        send_to_rank(input, (struct bytes){bytes, length});
        input->ends_after_piece = is_ctrl_d && length;
    }
    follow_room(input);
    if (length == 0)
        console_allow_prompts(input->console, false);
    else if (input->is_terminal && !is_ctrl_d && bytes[length - 1] == '\n')
        console_note_enter(input->console);
}

static bool is_null_device(int fd)
{
    struct stat info;
    return fstat(fd, &info) < 0 || (S_ISCHR(info.st_mode) && info.st_rdev == makedev(1, 3));
}

static bool is_finite(int fd)
{
    struct stat info;
    struct pollfd writer = {.fd = fd, .events = POLLRDHUP};
    return (fstat(fd, &info) == 0 && S_ISREG(info.st_mode)) || poll(&writer, 1, 0) > 0;
}

/* A restarted program that found its input used up would succeed, having done nothing. A pipe whose
 * writer is still there may be a conversation, which cannot be had again. */
static void check_history(void)
{
    if (history.bytes.length && !is_finite(STDIN_FILENO))
        forget_history("was a pipe with a writer when the job restarted");
    if (history.why_forgotten)
        note(LEVEL_WARNING,
             "rank 0 does not get its standard input from the start again, because that "
             "input %s",
             history.why_forgotten);
}

struct stdin_relay *stdin_relay_create(struct agent_group *agents, struct console *console,
                                       struct breakpoints *breakpoints, bool may_restart)
{
    static int copy = -1; /* shared by all attempts */
    if (copy < 0 && !is_null_device(STDIN_FILENO))
        copy = start_copying();
    int fd = copy < 0 ? -1 : fcntl(copy, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return NULL;
    struct stdin_relay *input = mem_array(1, sizeof *input);
    *input = (struct stdin_relay){.agents = agents,
                                  .console = console,
                                  .breakpoints = breakpoints,
                                  .readable = loop_watcher(fd, EV_READ, on_readable, input),
                                  .is_terminal = isatty(STDIN_FILENO),
                                  .may_restart = may_restart};
    check_history();
    console_allow_prompts(console, true);
    stdin_relay_resume(input);
    return input;
}

void stdin_relay_resume(struct stdin_relay *input)
{
    if (!input)
        return;
    input->is_piece_out = false;
    if (input->ends_after_piece)
        send_to_rank(input, (struct bytes){"", 0});
    input->ends_after_piece = false;
    follow_room(input);
}

/* Input that has run out before any debugger had a line was not meant for one, so a debugger then
 * waits for attach. */
void stdin_relay_note_reclaimed(struct stdin_relay *input, struct bytes line)
{
    if (!input)
        return;
    input->is_reclaiming = false;
    input->may_have_unread = line.length > 0;
    input->has_reclaimed = input->has_reclaimed || line.length;
    if (line.length || (input->has_ended && input->has_reclaimed))
        breakpoints_type(input->breakpoints, line);
    follow_room(input);
}

void stdin_relay_redirect(struct stdin_relay *input)
{
    if (!input)
        return;
    /* A person's spare lines would come as a surprise at a breakpoint hours later. */
    if (input->is_terminal && !input->breakpoints->count)
        breakpoints_forget_typed(input->breakpoints);
    follow_room(input);
}

bool stdin_relay_reads_terminal(const struct stdin_relay *input)
{
    return input && input->is_terminal && !input->has_ended;
}

void stdin_relay_destroy(struct stdin_relay *input)
{
    if (input)
        watcher_close(&input->readable);
    free(input);
}
