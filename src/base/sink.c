#include "base/sink.h"

#include "base/file.h"
#include "base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    CONGESTED_BYTES = 256 << 10,
    KEPT_CAPACITY = 2 << 20,
};

/* A queue is a run of these, each followed by its bytes. */
struct entry {
    struct target *target;
    size_t length;
};

struct replacement {
    struct target *target;
    struct buffer contents;
    sink_store_fn *store;
};

struct sink {
    pthread_mutex_t lock;
    pthread_cond_t work_arrived;
    struct buffer queue;
    struct replacement replacement;
    size_t last_entry;  /* an offset in the queue, if that is not empty */
    size_t in_progress; /* bytes that the thread has taken and not finished */
    bool loop_is_waiting;
    bool closing;

    /* Only the main thread uses these. */
    pthread_t thread;
    bool has_thread;
    struct event *wake_up;
    void (*changed)(void *context);
    void *context;

    int wake_up_fd;
    rlim_t highest_kept_fd; /* beyond it, a file is opened for each write */
};

uint64_t target_missing(const struct target *target)
{
    return target->lost_bytes + (target->log ? log_file_missing(target->log) : 0);
}

/* Returns 0, or what is to be the target's error. */
static int append(const struct sink *sink, struct target *target, const char *bytes, size_t length)
{
    int fd = target->fd;
    if (target->needs_directory)
        path_make_parent(target->path, PRIVATE_DIRECTORY);
    target->needs_directory = false;
    if (fd < 0)
        fd = open(target->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, PRIVATE_FILE);
    int error = 0;
    if (fd >= 0 && target->log) {
        error = log_file_write(target->log, fd, bytes, length);
    } else {
        size_t written = fd < 0 ? 0 : fd_write_all(fd, bytes, length);
        error = fd < 0 || written < length ? errno : 0;
        target->lost_bytes += length - written;
    }
    if (fd != target->fd && length && (rlim_t)fd <= sink->highest_kept_fd)
        target->fd = fd;
    else if (fd != target->fd)
        fd_close(&fd);
    return error;
}

static void note_result(const struct sink *sink, struct target *target, int error)
{
    if (error && !target->error) {
        target->error = error;
        eventfd_write(sink->wake_up_fd, 1);
    }
}

static void replace(const struct sink *sink, struct replacement *replacement)
{
    if (replacement->target &&
        replacement->store(replacement->target->path, &replacement->contents) < 0)
        note_result(sink, replacement->target, errno);
    buffer_free(&replacement->contents);
    replacement->target = NULL;
}

static void write_batch(const struct sink *sink, struct buffer *batch)
{
    struct entry entry;
    for (size_t at = 0; at < batch->length; at += sizeof entry + entry.length) {
        memcpy(&entry, batch->data + at, sizeof entry);
        note_result(sink, entry.target,
                    append(sink, entry.target, batch->data + at + sizeof entry, entry.length));
    }
    batch->length = 0;
    if (batch->capacity > KEPT_CAPACITY)
        buffer_free(batch);
}

static size_t bytes_waiting(const struct sink *sink)
{
    return sink->queue.length + sink->replacement.contents.length;
}

static void *work(void *argument)
{
    struct sink *sink = argument;
    struct buffer batch = {0};
    pthread_mutex_lock(&sink->lock);
    while (!sink->closing) {
        if (bytes_waiting(sink) == 0) {
            pthread_cond_wait(&sink->work_arrived, &sink->lock);
            continue;
        }
        sink->in_progress = bytes_waiting(sink);
        struct replacement replacement = sink->replacement;
        sink->replacement = (struct replacement){0};
        struct buffer spare = batch;
        batch = sink->queue;
        sink->queue = spare;

        pthread_mutex_unlock(&sink->lock);
        write_batch(sink, &batch);
        replace(sink, &replacement);

        pthread_mutex_lock(&sink->lock);
        sink->in_progress = 0;
        if (sink->loop_is_waiting)
            eventfd_write(sink->wake_up_fd, 1);
        sink->loop_is_waiting = false;
    }
    pthread_mutex_unlock(&sink->lock);
    buffer_free(&batch);
    return NULL;
}

static void enqueue(struct sink *sink, struct target *target, const char *bytes, size_t length)
{
    struct entry entry = {0};
    if (sink->queue.length)
        memcpy(&entry, sink->queue.data + sink->last_entry, sizeof entry);
    if (sink->queue.length == 0 || entry.target != target) {
        entry = (struct entry){target, 0};
        sink->last_entry = sink->queue.length;
        buffer_add(&sink->queue, &entry, sizeof entry);
    }

    entry.length += length;
    memcpy(sink->queue.data + sink->last_entry, &entry, sizeof entry);
    buffer_add(&sink->queue, bytes, length);
}

static void wake_thread(struct sink *sink)
{
    if (!sink->has_thread)
        sink->has_thread = thread_start(&sink->thread, work, sink);
    if (sink->has_thread) {
        pthread_cond_signal(&sink->work_arrived);
    } else { /* no thread can be started, and blocking is better than losing the bytes */
        write_batch(sink, &sink->queue);
        replace(sink, &sink->replacement);
    }
}

void sink_write(struct sink *sink, struct target *target, const char *bytes, size_t length)
{
    pthread_mutex_lock(&sink->lock);
    enqueue(sink, target, bytes, length);
    pthread_mutex_unlock(&sink->lock);
    wake_thread(sink);
}

void sink_finish_log(struct sink *sink, struct target *target)
{
    if (!target->log)
        return;
    log_file_stop_waiting(target->log);
    if (!sink_is_empty(sink) || target->error)
        sink_write(sink, target, "", 0);
}

void sink_replace(struct sink *sink, struct target *target, struct buffer *contents,
                  sink_store_fn *store)
{
    pthread_mutex_lock(&sink->lock);
    buffer_free(&sink->replacement.contents);
    sink->replacement = (struct replacement){target, *contents, store};
    pthread_mutex_unlock(&sink->lock);
    *contents = (struct buffer){0};
    wake_thread(sink);
}

static bool holds_more_than(struct sink *sink, size_t bytes)
{
    pthread_mutex_lock(&sink->lock);
    bool more = bytes_waiting(sink) + sink->in_progress > bytes;
    sink->loop_is_waiting = sink->loop_is_waiting || more;
    pthread_mutex_unlock(&sink->lock);
    return more;
}

bool sink_is_congested(struct sink *sink)
{
    return holds_more_than(sink, CONGESTED_BYTES);
}

bool sink_is_empty(struct sink *sink)
{
    return !holds_more_than(sink, 0);
}

void sink_wait(struct sink *sink, millis longest)
{
    for (millis deadline = clock_now() + longest; !sink_is_empty(sink) && clock_now() < deadline;)
        poll(NULL, 0, 1);
}

static void on_wake_up(EVENT_ARGS)
{
    const struct sink *sink = context;
    eventfd_t ignored = 0;
    eventfd_read(event_fd, &ignored);
    if (sink->changed)
        sink->changed(sink->context);
}

struct sink *sink_create(void (*changed)(void *context), void *context)
{
    struct sink *sink = mem_array(1, sizeof *sink);
    pthread_mutex_init(&sink->lock, NULL);
    pthread_cond_init(&sink->work_arrived, NULL);
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    sink->highest_kept_fd = files.rlim_cur / 4 * 3;
    sink->changed = changed;
    sink->context = context;
    sink->wake_up_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    /* If no descriptor is left for the eventfd, the loop polls. */
    bool can_wake = sink->wake_up_fd >= 0;
    sink->wake_up = loop_watcher(sink->wake_up_fd, can_wake ? EV_READ : 0, on_wake_up, sink);
    event_add(sink->wake_up, can_wake ? NULL : &(struct timeval){.tv_usec = 10000});
    return sink;
}

bool sink_destroy(struct sink *sink)
{
    if (!sink)
        return true;
    event_release(&sink->wake_up);
    if (!sink_is_empty(sink))
        return false;
    pthread_mutex_lock(&sink->lock);
    sink->closing = true;
    pthread_cond_signal(&sink->work_arrived);
    pthread_mutex_unlock(&sink->lock);
    if (sink->has_thread)
        pthread_join(sink->thread, NULL);
    fd_close(&sink->wake_up_fd);
    buffer_free(&sink->queue);
    free(sink);
    return true;
}
