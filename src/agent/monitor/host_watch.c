#include "agent/monitor/host_watch.h"

#include "agent/monitor/inner_launchers.h"
#include "base/changes.h"
#include "base/status.h"
#include "base/text.h"
#include "base/worker.h"
#include "machine/memory.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

/* A large process takes many seconds to die, and a kill of last week explains nothing. */
#define KILLS_INTERVAL (30 * SECOND)

struct host_watch {
    struct channel *channel;
    struct event *kills_timer;
    uint64_t kills[2]; /* at the look before last, and at the last */
    char *progress_path;
    millis progress_interval;
    struct event *progress_timer;
    struct worker look;
    char *last_seen;
    struct inner_launchers *inner_launchers;
};

static void on_kills_due(EVENT_ARGS)
{
    struct host_watch *host_watch = context;
    host_watch->kills[0] = host_watch->kills[1];
    host_watch->kills[1] = memory_read("", false).kills;
    timer_start(host_watch->kills_timer, KILLS_INTERVAL);
}

static void look_at_file(const struct strv *words, struct buffer *result)
{
    enum { MOST_FILES = 10000 };
    buffer_printf(result, "%llu",
                  (unsigned long long)changes_read(words->items[0], MOST_FILES).token);
}

static void on_looked(void *context, const char *seen)
{
    struct host_watch *host_watch = context;
    if (host_watch->last_seen && !text_equal(seen, host_watch->last_seen))
        channel_send(host_watch->channel, &(struct message){.type = MSG_PROGRESS});
    str_replace(&host_watch->last_seen, str_copy(seen));
}

static void on_progress_due(EVENT_ARGS)
{
    struct host_watch *host_watch = context;
    worker_start(&host_watch->look, look_at_file, (char *[]){host_watch->progress_path, NULL});
    timer_start(host_watch->progress_timer, host_watch->progress_interval);
}

struct host_watch *host_watch_create(struct channel *channel, const struct exec_env *exec_env)
{
    const struct host_config *config = exec_env->config;
    struct host_watch *host_watch = mem_array(1, sizeof *host_watch);
    uint64_t kills = memory_read("", false).kills;
    *host_watch = (struct host_watch){.channel = channel,
                                      .kills_timer = loop_timer(on_kills_due, host_watch),
                                      .kills = {kills, kills},
                                      .look = {.done = on_looked, .context = host_watch}};
    if (config->expects_one_world)
        host_watch->inner_launchers =
            inner_launchers_watch(channel, config->expects_mpi_world && !config->socket_dir);
    timer_start(host_watch->kills_timer, KILLS_INTERVAL);
    if (config->progress_file && config->progress_interval) {
        host_watch->progress_path = exec_env_locate(exec_env, config->progress_file);
        host_watch->progress_interval = config->progress_interval;
        host_watch->progress_timer = loop_timer(on_progress_due, host_watch);
        timer_start(host_watch->progress_timer, 0);
    }
    return host_watch;
}

void host_watch_destroy(struct host_watch *host_watch)
{
    if (!host_watch)
        return;
    worker_forget(&host_watch->look);
    inner_launchers_destroy(host_watch->inner_launchers);
    event_release(&host_watch->kills_timer);
    event_release(&host_watch->progress_timer);
    free(host_watch->progress_path);
    free(host_watch->last_seen);
    free(host_watch);
}

void host_watch_explain_end(const struct host_watch *host_watch, struct ended *ended)
{
    int status = (int)ended->wait_status;
    bool was_killed = WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL
                                          : WEXITSTATUS(status) == STATUS_SIGNAL_BASE + SIGKILL;
    if (!was_killed || ended->was_forced)
        return;
    struct memory_record record = memory_read("", true);
    if (record.kills <= host_watch->kills[0])
        return;
    struct buffer text = {0};
    buffer_printf(&text, "%s counts such a kill", record.is_own ? "its cgroup" : "the host");
    if (record.peak)
        buffer_printf(&text, ", with a peak of %s", text_size(record.peak).text);
    if (record.limit)
        buffer_printf(&text, ", under a limit of %s", text_size(record.limit).text);
    ended->memory_kill = buffer_take(&text);
    ended->is_own_kill = record.is_own;
}
