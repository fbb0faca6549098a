#include "prepare/sync/transfer.h"

#include "base/env.h"
#include "base/file.h"
#include "base/loop.h"
#include "base/process.h"
#include "base/text.h"
#include "output/notes.h"
#include "prepare/sync/decision.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#define BAR_INTERVAL ((millis)100)
#define CLEAR_LINE "\r\033[K"
/* A line that wrapped could not be redrawn. */
#define WRAPPING_OFF "\033[?7l"
#define WRAPPING_ON "\033[?7h"
enum { BAR_WIDTH = 20, MOST_AT_ONCE = 32, KEPT_STDERR_TAIL = 64 << 10, READ_SIZE = 16 << 10 };

struct batch {
    struct remote_exec *remote;
    struct transfer *transfers;
    struct strv env;
    const char *title;
    struct event *bar_timer; /* NULL unless the bar is drawn */
    millis began;
    bool pulls;
    size_t next;
    size_t running;
};

static void on_output(EVENT_ARGS)
{
    struct transfer *transfer = context;
    if (evbuffer_read(transfer->lines, event_fd, READ_SIZE) <= 0)
        watcher_close(&transfer->output);
    for (char *line; (line = evbuffer_readln(transfer->lines, NULL, EVBUFFER_EOL_ANY)); free(line))
        rsync_read_line(line, &transfer->figures);
}

static void on_rsync_ended(void *context)
{
    tunnel_close(&((struct transfer *)context)->tunnel);
}

/* rsync would take a name that starts with "#" or ";" for a comment. Returns -1 on a failure. */
static int write_names(const struct transfer *transfer)
{
    struct buffer names = {0};
    for (size_t i = 0; !transfer->filters && i < transfer->listing->count; i++) {
        if (!decision_copies(transfer->decisions[i]))
            continue;
        const char *name = transfer->listing->items[i].name;
        buffer_add_text(&names, "./");
        buffer_add(&names, name, strlen(name) + 1);
    }
    int fd = fd_create_memory_file("names");
    if (fd_write_all(fd, names.data, names.length) < names.length || lseek(fd, 0, SEEK_SET) < 0)
        fd_close(&fd);
    buffer_free(&names);
    return fd;
}

static int spawn_rsync(const struct batch *batch, struct transfer *transfer, int output_fd)
{
    struct strv argv = {0};
    rsync_add_command(batch->pulls, transfer->local, transfer->filters, batch->bar_timer != NULL,
                      &argv);
    char *path = env_find_program(&batch->env, "rsync");
    struct spawn spawn = {
        .path = path ? path : "rsync",
        .argv = argv.items,
        .envp = batch->env.items,
        .fds = {write_names(transfer), output_fd, transfer->stderr_tail_fd,
                tunnel_open(&transfer->tunnel)},
        .fd_count = TUNNEL_FD + 1,
        .death_signal = SIGTERM,
    };
    int result = spawn.fds[0] < 0
                     ? -1
                     : subprocess_start(&transfer->rsync, &spawn, on_rsync_ended, transfer);
    fd_close(&spawn.fds[0]);
    fd_close(&spawn.fds[TUNNEL_FD]);
    free(path);
    strv_free(&argv);
    return result;
}

static void start(struct batch *batch, size_t host)
{
    struct transfer *transfer = &batch->transfers[host];
    if (batch->pulls && path_make_directories(transfer->local, 0777) < 0) {
        transfer->problem = str_format("cannot make %s on this machine: %s; give --into another",
                                       transfer->local, strerror(errno));
        return;
    }
    transfer->stderr_tail_fd = fd_create_memory_file("rsync");
    transfer->tunnel = (struct tunnel){.remote = batch->remote, .host = host};
    strv_add(&transfer->tunnel.words, transfer->remote);
    strv_add(&transfer->tunnel.words, batch->pulls ? "read" : "make");
    int ends[2] = {-1, -1};
    if (pipe2(ends, O_CLOEXEC) < 0 || spawn_rsync(batch, transfer, ends[1]) < 0) {
        transfer->problem = str_format("cannot start rsync on this machine: %s", strerror(errno));
        tunnel_close(&transfer->tunnel);
    }
    fd_close(&ends[1]);
    if (ends[0] >= 0) {
        transfer->lines = evbuffer_new();
        transfer->output = loop_watcher(ends[0], EV_READ, on_output, transfer);
        event_add(transfer->output, NULL);
    }
    batch->running++;
}

static void finish(struct batch *batch, size_t host)
{
    struct transfer *transfer = &batch->transfers[host];
    const struct buffer *remote = &batch->remote->targets[host].output[STREAM_ERR];
    transfer->has_succeeded =
        !transfer->problem && rsync_has_succeeded(transfer->rsync.wait_status);
    if (!transfer->has_succeeded && !transfer->problem &&
        remote_exec_can_use(batch->remote, host)) {
        struct buffer stderr_tail = {0};
        if (batch->remote->targets[host].has_ended)
            buffer_add(&stderr_tail, remote->data, remote->length);
        fd_read_end(transfer->stderr_tail_fd, KEPT_STDERR_TAIL, &stderr_tail);
        transfer->problem = rsync_explain(&stderr_tail, transfer->rsync.wait_status);
        buffer_free(&stderr_tail);
    }
    batch->remote->targets[host].has_ended = false; /* its result has been read */
    transfer->figures.percent = 100;
    transfer->tunnel.remote = NULL;
    fd_close(&transfer->stderr_tail_fd);
    batch->running--;
}

/* Returns whether all are done. */
static bool advance(void *context)
{
    struct batch *batch = context;
    struct remote_exec *remote = batch->remote;
    for (size_t host = 0; host < batch->next; host++) {
        const struct transfer *transfer = &batch->transfers[host];
        if (transfer->tunnel.remote && !transfer->rsync.pid && !transfer->output &&
            !remote->targets[host].is_busy)
            finish(batch, host);
    }
    for (; batch->next < remote->count && batch->running < MOST_AT_ONCE; batch->next++)
        if (batch->transfers[batch->next].is_due && remote_exec_can_use(remote, batch->next))
            start(batch, batch->next);
    return batch->running == 0;
}

/* One bar stands for all hosts. */
static void draw_bar(EVENT_ARGS)
{
    struct batch *batch = context;
    size_t hosts = 0;
    size_t hosts_done = 0;
    size_t percent_sum = 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < batch->remote->count; i++) {
        const struct transfer *transfer = &batch->transfers[i];
        hosts += transfer->local != NULL;
        hosts_done += transfer->has_succeeded || transfer->problem;
        percent_sum += transfer->has_succeeded ? 100 : transfer->figures.percent;
        bytes += transfer->figures.bytes;
    }
    size_t percent = percent_sum / max_size(hosts, 1);
    uint64_t rate = bytes * (uint64_t)SECOND / (uint64_t)(clock_now() - batch->began + 1);
    struct buffer line = {0};
    buffer_add_text(&line, CLEAR_LINE WRAPPING_OFF "[");
    for (size_t i = 0; i < BAR_WIDTH; i++)
        buffer_add_text(&line, i < percent * BAR_WIDTH / 100 ? "#" : ".");
    buffer_printf(&line, "] %3zu%%  %zu/%zu hosts  %s  %s/s  ", percent, hosts_done, hosts,
                  text_size(bytes).text, text_size(rate).text);
    text_add_printable(&line, batch->title, strcspn(batch->title, "\n"));
    buffer_add_text(&line, WRAPPING_ON);
    fd_write_all(STDERR_FILENO, line.data, line.length);
    buffer_free(&line);
    timer_start(batch->bar_timer, BAR_INTERVAL);
}

void transfers_run(struct remote_exec *remote, struct transfer *transfers, bool pulls,
                   const char *title)
{
    struct batch batch = {remote, transfers, .pulls = pulls, .title = title, .began = clock_now()};
    strv_add_array(&batch.env, environ);
    env_set(&batch.env, "LC_MESSAGES", "C");
    /* Or rsync would match each file that it pulls against every name that was asked for. */
    env_set(&batch.env, "RSYNC_OLD_ARGS", "1");
    if (!remote->setting.job->quiet && fd_is_capable_terminal(STDERR_FILENO)) {
        batch.bar_timer = loop_timer(draw_bar, &batch);
        timer_start(batch.bar_timer, BAR_INTERVAL);
    }
    loop_run(advance, &batch, NEVER);
    if (batch.bar_timer)
        fd_write_all(STDERR_FILENO, CLEAR_LINE, strlen(CLEAR_LINE));
    event_release(&batch.bar_timer);
    strv_free(&batch.env);
}

void transfers_free(struct transfer *transfers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(transfers[i].local);
        free(transfers[i].problem);
        strv_free(&transfers[i].figures.changes);
        if (transfers[i].lines)
            evbuffer_free(transfers[i].lines);
    }
    free(transfers);
}
