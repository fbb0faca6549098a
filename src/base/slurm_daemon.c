#include "base/slurm_daemon.h"

#include "base/file.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

bool process_is_slurms(pid_t pid)
{
    char *path = str_format("/proc/%d/comm", pid);
    struct buffer name = {0};
    /* Where /proc hides other users' processes, a hidden process in a job counts as slurmstepd. */
    bool is_slurms = file_read(path, NAME_MAX, &name) == 0
                         ? strncmp(buffer_text(&name), "slurmstepd", strlen("slurmstepd")) == 0
                         : pid > 0 && getenv("SLURM_JOB_ID") && kill(pid, 0) < 0 && errno == EPERM;
    buffer_free(&name);
    free(path);
    return is_slurms;
}

/* The text is empty if the process cannot be seen. */
static char *read_proc_file(long pid, const char *name, struct buffer *text)
{
    char *path = str_format("/proc/%ld/%s", pid, name);
    text->length = 0;
    file_read(path, SIZE_MAX / 2, text);
    free(path);
    return buffer_text(text);
}

bool process_is_in_batch_step(void)
{
    struct buffer text = {0};
    long pid = getppid();
    while (pid > 1 && !process_is_slurms((pid_t)pid)) {
        const char *line = strstr(read_proc_file(pid, "status", &text), "\nPPid:");
        pid = line ? strtol(line + strlen("\nPPid:"), NULL, 10) : 0;
    }
    bool is_batch = pid > 1 && strstr(read_proc_file(pid, "cmdline", &text), ".batch]");
    buffer_free(&text);
    return is_batch;
}
