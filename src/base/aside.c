#include "base/aside.h"

#include "base/file.h"
#include "base/thread.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { READ_SIZE = 4096 };

struct piece {
    aside_work_fn *work;
    struct strv words;
    int fd;
};

static void discard(struct piece *piece)
{
    strv_free(&piece->words);
    fd_close(&piece->fd);
    free(piece);
}

static void *perform(void *argument)
{
    struct piece *piece = argument;
    struct buffer result = {0};
    piece->work(&piece->words, &result);
    fd_write_all(piece->fd, result.data, result.length);
    buffer_free(&result);
    discard(piece);
    return NULL;
}

static void start_thread(aside_work_fn *work, char *const *words, int fd)
{
    struct piece *piece = mem_array(1, sizeof *piece);
    *piece = (struct piece){.work = work, .fd = fd};
    strv_add_array(&piece->words, words);
    pthread_t thread;
    if (thread_start(&thread, perform, piece))
        pthread_detach(thread);
    else
        discard(piece);
}

static void on_readable(EVENT_ARGS)
{
    struct aside *aside = context;
    ssize_t got = read(event_fd, buffer_reserve(&aside->result, READ_SIZE), READ_SIZE);
    if (got > 0) {
        aside->result.length += (size_t)got;
        return;
    }
    char *result = buffer_take(&aside->result);
    aside_forget(aside);
    aside->done(aside->context, result);
    free(result);
}

void aside_start(struct aside *aside, struct loop *loop, aside_work_fn *work, char *const *words)
{
    int ends[2];
    if (aside->readable || pipe2(ends, O_CLOEXEC) < 0)
        return;
    aside->readable = loop_watcher(loop, ends[0], EV_READ, on_readable, aside);
    event_add(aside->readable, NULL);
    start_thread(work, words, ends[1]);
}

void aside_forget(struct aside *aside)
{
    watcher_close(&aside->readable);
    buffer_free(&aside->result);
}

void aside_leave(aside_work_fn *work, char *const *words)
{
    start_thread(work, words, -1);
}
