#include "control/detach.h"

#include "base/file.h"
#include "base/json.h"
#include "base/status.h"
#include "store/run_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READ_SIZE = 4096 };

/* The caller awaits the run's id on this pipe. A process detaches only once. */
static int news_fd = -1;

static void redirect(const char *path, int flags, int onto)
{
    if (!fd_reopen(onto, path, flags))
        fd_reopen(onto, "/dev/null", O_RDWR);
}

/* Returns false at the end. */
static bool pass_on(int from, int to, size_t *count)
{
    char bytes[READ_SIZE];
    ssize_t got = read(from, bytes, sizeof bytes);
    if (got > 0)
        *count += (size_t)got;
    fd_write_all(to, bytes, got > 0 ? (size_t)got : 0);
    return got > 0;
}

/* The child gets no terminal or pipe of the caller's, which its own children would hold open. */
static int await_start(pid_t child, int words_fd, int news, int signal_fd)
{
    struct pollfd fds[] = {{words_fd, POLLIN, 0}, {signal_fd, POLLIN, 0}, {news, POLLIN, 0}};
    size_t news_length = 0;
    struct signalfd_siginfo info;
    for (bool goes_on = true; goes_on;) {
        poll(fds, COUNT_OF(fds), -1);
        if (fds[0].revents)
            fds[0].fd = pass_on(words_fd, STDERR_FILENO, &(size_t){0}) ? words_fd : -1;
        else if (fds[1].revents && read(signal_fd, &info, sizeof info) == sizeof info)
            kill(child, (int)info.ssi_signo);
        else if (fds[2].revents)
            goes_on = pass_on(news, STDOUT_FILENO, &news_length);
    }
    int status = 0;
    if (news_length == 0)
        waitpid(child, &status, 0);
    return status_of_end(status);
}

static sigset_t list_stop_signals(void)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGQUIT);
    return stops;
}

bool detach_begin(int *status, struct error *err)
{
    int words[2] = {-1, -1};
    int news[2] = {-1, -1};
    sigset_t stops = list_stop_signals();
    sigset_t mask_before;
    /* A Ctrl-C just after the fork would end the caller alone, and the job would start unseen. */
    sigprocmask(SIG_BLOCK, &stops, &mask_before);
    pid_t child = pipe2(words, O_CLOEXEC) < 0 || pipe2(news, O_CLOEXEC) < 0 ? -1 : fork();
    if (child <= 0)
        sigprocmask(SIG_SETMASK, &mask_before, NULL);
    if (child < 0)
        *status = fail(err, "cannot detach: %s; raise ulimit -u and -n", strerror(errno));
    if (child == 0) {
        setsid();
        redirect("/dev/null", O_RDONLY, STDIN_FILENO);
        redirect("/dev/null", O_WRONLY, STDOUT_FILENO);
        dup2(words[1], STDERR_FILENO);
        news_fd = fcntl(news[1], F_DUPFD_CLOEXEC, 0);
    }
    fd_close(&words[1]);
    fd_close(&news[1]);
    if (child > 0) {
        int signal_fd = signalfd(-1, &stops, SFD_CLOEXEC);
        *status = await_start(child, words[0], news[0], signal_fd);
        fd_close(&signal_fd);
    }
    fd_close(&words[0]);
    fd_close(&news[0]);
    return child == 0;
}

bool detach_is_pending(void)
{
    return news_fd >= 0;
}

void detach_add_news(struct buffer *out, const struct job *job, const char *directory)
{
    if (job->json)
        json_append(out, json_pack("{s:i, s:s, s:o}", "format", JSON_FORMAT, "run_id", job->run_id,
                                   "run_dir", json_text(directory)));
    else
        buffer_printf(out, "Started run %s\nRun directory: %s", job->run_id, directory);
    buffer_add_text(out, "\n");
}

void detach_finish(const struct job *job, const char *directory)
{
    char *log = path_join(directory, RUN_DIR_OWN_LOG);
    struct buffer news = {0};
    redirect(log, O_WRONLY | O_CREAT | O_APPEND, STDERR_FILENO);
    detach_add_news(&news, job, directory);
    fd_write_all(news_fd, news.data, news.length);
    fd_close(&news_fd);
    buffer_free(&news);
    free(log);
}
