/* Runs srun or MPI's launcher under a minder: a process that reports its end, and sees to it that
 * neither it nor its helpers are left behind.
 *
 * These programs kill the whole job when they die, are signalled or find their output closed. So
 * they write to a file, and outlive a killed controller for as long as the ranks may be saving
 * their work. In a Slurm job they are not our descendants, to be out of reach of its signals. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/loop.h"
#include "base/strv.h"

struct minded {
    void (*ended)(void *context);
    void *context;

    struct event *watcher; /* NULL unless running */
    bool has_started;
    int wait_status;
    int output_fd;
};

struct minded_command {
    const struct strv *argv; /* starts with the program's path */
    const struct strv *env;
    int stream_fd; /* its standard input and output, or -1 */
    millis grace;
};

/* The first two fields are filled in, and the others zero. */
int minded_start(struct minded *minded, struct loop *loop, struct minded_command command,
                 struct error *err);
/* Ends it now. `ended` follows. */
void minded_stop(struct minded *minded);
/* Appends the end of what it has printed. */
void minded_read_output(const struct minded *minded, struct buffer *out);
/* Ends it and waits for that, without calling `ended`. */
void minded_free(struct minded *minded);

/* "rankrun agent --mind", with the words after that. Returns the exit status. */
int minder_run(char **words);
