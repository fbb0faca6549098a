#include "engine/carrier.h"

#include "base/file.h"
#include "base/process.h"
#include "base/signals.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { KEPT_COMPLAINTS = 4096, MOST_READS_AT_ONCE = 32, LINES_SHOWN = 3 };

static void read_complaints(struct carrier *carrier)
{
    char bytes[KEPT_COMPLAINTS];
    for (int i = 0; i < MOST_READS_AT_ONCE && carrier->complaints_watcher; i++) {
        ssize_t got = read(event_get_fd(carrier->complaints_watcher), bytes, sizeof bytes);
        if (got < 0 && errno == EAGAIN)
            return;
        if (got <= 0)
            watcher_close(&carrier->complaints_watcher);
        else
            buffer_add_tail(&carrier->complaints, bytes, (size_t)got, KEPT_COMPLAINTS);
    }
}

static void on_complaint(EVENT_ARGS)
{
    read_complaints(context);
}

static int start(struct carrier *carrier, struct loop *loop, struct spawn spawn)
{
    int link[2] = {-1, -1};
    int errors[2] = {-1, -1};
    pid_t pid = -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link) == 0 &&
        pipe2(errors, O_CLOEXEC) == 0) {
        spawn.fds[STDIN_FILENO] = spawn.fds[STDOUT_FILENO] = link[1];
        spawn.fds[STDERR_FILENO] = errors[1];
        spawn.fd_count = 3;
        pid = process_spawn(&spawn);
    }
    fd_close(&link[1]);
    fd_close(&errors[1]);
    if (pid < 0) {
        fd_close(&link[0]);
        fd_close(&errors[0]);
        return -1;
    }
    carrier->pid = pid;
    fd_set_nonblocking(errors[0]);
    carrier->complaints_watcher = loop_watcher(loop, errors[0], EV_READ, on_complaint, carrier);
    event_add(carrier->complaints_watcher, NULL);
    return link[0];
}

int carrier_start(struct carrier *carrier, struct loop *loop, const char *path,
                  const struct strv *argv, const struct strv *env)
{
    /* Its death closes the link, which is how the agent hears of ours. */
    return start(
        carrier, loop,
        (struct spawn){
            .path = path, .argv = argv->items, .envp = env->items, .death_signal = SIGKILL});
}

int carrier_start_agent(struct carrier *carrier, struct loop *loop)
{
    char *argv[] = {"rankrun", "agent", NULL};
    return start(carrier, loop,
                 (struct spawn){.path = "/proc/self/exe", .argv = argv, .envp = environ});
}

bool carrier_note_exit(struct carrier *carrier, pid_t pid, int wait_status)
{
    if (pid != carrier->pid)
        return false;
    carrier->pid = 0;
    carrier->has_ended = true;
    carrier->wait_status = wait_status;
    return true;
}

const char *carrier_complaints(struct carrier *carrier)
{
    read_complaints(carrier);
    return buffer_text(&carrier->complaints);
}

char *carrier_explain(struct carrier *carrier, const char *name)
{
    struct strv lines = {0};
    read_complaints(carrier);
    text_last_lines(&carrier->complaints, LINES_SHOWN, &lines);
    if (carrier->has_ended && (lines.count == 0 || WIFSIGNALED(carrier->wait_status)))
        strv_add_owned(&lines,
                       str_format("%s %s", name, signal_describe_end(carrier->wait_status).text));
    char *text = lines.count ? strv_join(&lines, "\n") : NULL;
    strv_free(&lines);
    return text;
}

void carrier_reset(struct carrier *carrier)
{
    watcher_close(&carrier->complaints_watcher);
    buffer_free(&carrier->complaints);
    *carrier = (struct carrier){0};
}
