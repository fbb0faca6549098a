#include "control/input.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum { PIECE_SIZE = 64 << 10, BACKGROUND_PAUSE_MS = 250 };

struct input {
    struct fleet *fleet;
    struct console *console;
    struct event *readable;
    bool is_terminal;
};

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

static void on_readable(EVENT_ARGS)
{
    static char bytes[PIECE_SIZE];
    struct input *input = context;
    ssize_t got = read(event_fd, bytes, sizeof bytes);
    size_t length = got > 0 ? (size_t)got : 0;
    fleet_send(input->fleet, 0, &(struct message){.type = MSG_INPUT, .input = {bytes, length}});
    event_del(input->readable);
    if (length == 0)
        console_allow_prompts(input->console, false);
    else if (input->is_terminal && bytes[length - 1] == '\n')
        console_note_enter(input->console);
}

static bool is_null_device(int fd)
{
    struct stat info;
    return fstat(fd, &info) < 0 || (S_ISCHR(info.st_mode) && info.st_rdev == makedev(1, 3));
}

struct input *input_create(struct loop *loop, struct fleet *fleet, struct console *console)
{
    static int copy = -1; /* each attempt reads on from where the last has stopped */
    if (copy < 0 && !is_null_device(STDIN_FILENO))
        copy = start_copying();
    int fd = copy < 0 ? -1 : fcntl(copy, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return NULL;
    struct input *input = mem_array(1, sizeof *input);
    *input = (struct input){fleet, console, loop_watcher(loop, fd, EV_READ, on_readable, input),
                            isatty(STDIN_FILENO)};
    console_allow_prompts(console, true);
    input_resume(input);
    return input;
}

void input_resume(struct input *input)
{
    if (input)
        event_add(input->readable, NULL);
}

void input_destroy(struct input *input)
{
    if (input)
        watcher_close(&input->readable);
    free(input);
}
