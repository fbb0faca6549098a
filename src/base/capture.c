#include "base/capture.h"

#include "base/env.h"
#include "base/file.h"
#include "base/process.h"
#include "base/signals.h"
#include "base/text.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { LARGEST_OUTPUT = 64 << 20, KEPT_COMPLAINTS = 4096, LINES_SHOWN = 6 };

static int explain(const char *name, int wait_status, const int *fds, struct error *err)
{
    struct buffer said = {0};
    fd_read_end(fds[STDERR_FILENO], KEPT_COMPLAINTS, &said);
    if (said.length == 0)
        fd_read_end(fds[STDOUT_FILENO], KEPT_COMPLAINTS, &said);
    char *lines = text_ending(&said, LINES_SHOWN);
    error_set(err, "%s %s%s%s", name, signal_describe_end(wait_status).text, *lines ? ":\n" : "",
              lines);
    free(lines);
    buffer_free(&said);
    return -1;
}

static int run(const struct capture *capture, const struct spawn *spawn, struct error *err)
{
    const char *name = path_last_name(spawn->path);
    pid_t pid = process_spawn(spawn);
    if (pid < 0)
        return fail(err, "cannot start %s: %s", spawn->path, strerror(errno));
    int status = 0;
    if (!process_await(pid, capture->timeout, &status))
        return fail(err, "%s did not answer within %s", name,
                    duration_format(capture->timeout).text);
    return status == 0 ? 0 : explain(name, status, spawn->fds, err);
}

int capture_run(struct capture capture, struct buffer *out, struct error *err)
{
    const char *name = capture.argv->items[0];
    char *path = strchr(name, '/') ? str_copy(name) : env_find_program(capture.env, name);
    if (!path)
        return fail(err, "%s is not on PATH", name);
    struct spawn spawn = {.path = path,
                          .argv = capture.argv->items,
                          .envp = capture.env->items,
                          .fd_count = 3,
                          .death_signal = SIGKILL};
    for (int i = 0; i < spawn.fd_count; i++)
        spawn.fds[i] = fd_create_memory_file("capture");
    if (capture.input)
        fd_write_all(spawn.fds[STDIN_FILENO], capture.input, strlen(capture.input));
    lseek(spawn.fds[STDIN_FILENO], 0, SEEK_SET);
    int result = run(&capture, &spawn, err);
    fd_read_end(spawn.fds[STDOUT_FILENO], LARGEST_OUTPUT, out);
    for (int i = 0; i < spawn.fd_count; i++)
        fd_close(&spawn.fds[i]);
    free(path);
    return result;
}
