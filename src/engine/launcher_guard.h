/* Runs srun or MPI's launcher under a guard: a process that reports the launcher's end, and leaves
 * neither the launcher nor its helpers behind.
 *
 * These programs kill the whole job when they die, are signalled or find their output closed. So
 * they write to a file, and outlive a killed controller for as long as the ranks may be saving
 * their work. In a Slurm job the guard is no descendant of the controller, because Slurm signals
 * all descendants. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/loop.h"
#include "base/strv.h"

struct guarded_process {
    void (*ended)(void *context);
    void *context;

    struct event *watcher; /* NULL unless running */
    bool has_started;
    int wait_status;
    int output_fd;
};

struct guarded_command {
    const struct strv *argv; /* starts with the program's path */
    const struct strv *env;
    int stream_fd; /* its standard input and output, or -1 */
    millis grace;
};

/* The caller fills in `ended` and `context`, and zeroes the other fields. */
int guarded_process_start(struct guarded_process *guarded, struct guarded_command command,
                          struct error *err);
/* Ends the launcher now. A call of `ended` follows. */
void guarded_process_stop(struct guarded_process *guarded);
/* Appends the end of the launcher's output. */
void guarded_process_read_output(const struct guarded_process *guarded, struct buffer *out);
/* Ends the launcher, without calling `ended`. */
void guarded_process_free(struct guarded_process *guarded);
/* Whether every launcher that was freed while it ran has ended. */
bool guarded_processes_have_ended(void);

/* "rankrun agent --guard", with the words after that. Returns the exit status. */
int launcher_guard_run(char **words);
