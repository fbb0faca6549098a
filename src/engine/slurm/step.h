/* One srun that starts an agent on each of some nodes. Its standard input, which every task gets,
 * carries the ticket, the bootstrap's script and, once a node asks, the binary. */
#pragma once

#include "engine/bootstrap.h"
#include "engine/engine.h"
#include "engine/launcher_guard.h"

struct task {
    size_t agent;
    const char *node;
    size_t label; /* srun's number for the task; a guess until the task names its node */
    unsigned copies_wanted;
    char *failure; /* what the bootstrap said was wrong, or NULL */
};

struct step {
    const struct bootstrap *bootstrap;
    /* The task cannot start, or srun has ended. It may be called again. */
    void (*finished)(void *context, size_t agent);
    void *context;
    struct task *tasks; /* in Slurm's usual order */
    size_t task_count;

    struct guarded_process srun;
    struct bufferevent *stream;
    unsigned copies_sent;
};

/* Divides the hosts among as few steps as their GPUs allow, and fills in the tasks. */
size_t steps_make(const struct hosts *hosts, struct step **steps);
void steps_free(struct step *steps, size_t count);

/* Adds all words but srun's own name. */
void step_add_arguments(const struct step *step, const struct job *job, const struct hosts *hosts,
                        struct strv *argv);
/* The caller first fills in `bootstrap`, `finished` and `context`. */
int step_start(struct step *step, struct guarded_command command, const struct ticket *ticket,
               struct error *err);
/* Adds the task's last lines, or else srun's last lines about the task or the whole step. */
void step_add_stderr_tail(const struct step *step, size_t task, const char *node,
                          struct strv *lines);
