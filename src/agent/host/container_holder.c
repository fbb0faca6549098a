#include "agent/host/container_holder.h"

#include "base/file.h"
#include "plan/container_runtimes.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define READING_PAUSE ((millis)20)
enum { KEPT_OUTPUT = 16 << 10 };

/* podman's own processes leave their parent, so they are known only by being new. */
static void note_processes(struct container_holder *holder)
{
    struct proc_tree tree = {0};
    proc_tree_scan(&tree);
    for (size_t i = 0; i < tree.count; i++)
        if (!proc_tree_find(&holder->earlier, tree.members[i].pid))
            pids_add(&holder->processes, tree.members[i].pid);
    proc_tree_free(&tree);
}

static void on_reading_due(EVENT_ARGS)
{
    struct container_holder *holder = context;
    holder->output.length = 0;
    fd_read_end(holder->output_fd, KEPT_OUTPUT, &holder->output);
    const char *said = buffer_text(&holder->output);
    const char *ready = strstr(said, "\n" HOLDER_READY);
    holder->has_image = holder->has_image || strstr(said, "\n" HOLDER_FETCHED "\n");
    if (ready && strchr(ready + 1, '\n')) {
        holder->pid = (pid_t)strtol(ready + 1 + strlen(HOLDER_READY), NULL, 10);
        note_processes(holder);
    } else if (holder->runtime.pid) {
        timer_start(holder->timer, READING_PAUSE);
        return;
    }
    event_release(&holder->timer);
    holder->settled(holder->context);
}

int container_holder_start(struct container_holder *holder, const struct strv *argv,
                           const struct strv *env)
{
    int input[2];
    container_holder_release(holder);
    if (!holder->has_image) /* or else this is a further try */
        proc_tree_scan(&holder->earlier);
    if (pipe2(input, O_CLOEXEC) < 0)
        return -1;
    holder->is_open = true;
    holder->input_fd = input[1];
    holder->output_fd = fd_create_memory_file("container");
    struct spawn spawn = {.path = argv->items[0],
                          .argv = argv->items,
                          .envp = env->items,
                          .fds = {input[0], holder->output_fd, holder->output_fd},
                          .fd_count = 3};
    int result = subprocess_start(&holder->runtime, &spawn, NULL, NULL);
    close(input[0]);
    if (result == 0) {
        holder->timer = loop_timer(on_reading_due, holder);
        timer_start(holder->timer, READING_PAUSE);
    }
    return result;
}

void container_holder_release(struct container_holder *holder)
{
    event_release(&holder->timer);
    if (holder->is_open) {
        fd_close(&holder->input_fd);
        fd_close(&holder->output_fd);
    }
    holder->is_open = false;
}

void container_holder_free(struct container_holder *holder)
{
    container_holder_release(holder);
    subprocess_forget(&holder->runtime);
    pids_free(&holder->processes);
    proc_tree_free(&holder->earlier);
    buffer_free(&holder->output);
}
