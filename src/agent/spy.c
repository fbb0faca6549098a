#include "agent/spy.h"

#include "base/env.h"
#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { LONGEST_OUTPUT = 1 << 20, LONGEST_STACK = 8 << 10 };

static char *find_program(const struct context *context)
{
    char *beside = path_directory(context->program);
    char *path = env_find_program(&context->env, "py-spy");
    path = path || !*beside ? path : path_search(beside, (const char *const[]){"py-spy", NULL});
    free(beside);
    return path;
}

void spy_start(struct spy *spy, const struct context *context, pid_t target, struct rank_view *view)
{
    char *path = find_program(context);
    if (!path) {
        view->lack = str_copy(
            "py-spy is not on its PATH; 'pip install py-spy' there, which needs no restart");
        return;
    }
    char *number = str_format("%d", target);
    int fd = spy->output_fd = fd_create_memory_file("py-spy");
    pid_t pid =
        process_spawn(&(struct spawn){.path = path,
                                      .argv = (char *[]){"py-spy", "dump", "--nonblocking",
                                                         "--full-filenames", "--pid", number, NULL},
                                      .envp = (char *[]){NULL},
                                      .fds = {fd, fd, fd},
                                      .fd_count = 3,
                                      .death_signal = SIGKILL});
    spy->pid = pid < 0 ? 0 : pid;
    if (pid < 0) {
        view->lack = str_format("cannot run %s: %s", path, strerror(errno));
        fd_close(&spy->output_fd);
    }
    free(number);
    free(path);
}

/* A rank may have hundreds of threads, and only the main one is wanted. */
static char *cut_main_thread(const char *output)
{
    const char *start = strstr(output, "\"MainThread\"");
    start = start ? start : strstr(output, "\nThread ");
    const char *end = start ? strstr(start + 1, "\nThread ") : NULL;
    return start ? str_slice(start,
                             min_size(end ? (size_t)(end - start) : strlen(start), LONGEST_STACK))
                 : NULL;
}

void spy_note_exit(struct spy *spy, int wait_status, struct rank_view *view)
{
    struct buffer output = {0};
    fd_read_end(spy->output_fd, LONGEST_OUTPUT, &output);
    const char *text = buffer_text(&output);
    view->stack = wait_status == 0 ? cut_main_thread(text) : NULL;
    if (!view->stack)
        view->lack = str_format("py-spy says: %.*s", (int)min_size(strcspn(text, "\n"), 200), text);
    fd_close(&spy->output_fd);
    spy->pid = 0;
    buffer_free(&output);
}

void spy_give_up(struct spy *spy, struct rank_view *view)
{
    if (!spy->pid)
        return;
    kill(spy->pid, SIGKILL);
    view->lack = str_copy("py-spy did not finish in time");
    fd_close(&spy->output_fd);
    spy->pid = 0;
}
