/* Prepares --container on a host: finds the runtime, checks the image and the mounts, and enters
 * the container once to find the program, so that a fault shows before any rank starts. */
#pragma once

#include "agent/host/container_holder.h"
#include "agent/host/exec_env.h"
#include "link/channel.h"
#include "plan/container_runtimes.h"

struct container {
    void (*step_ended)(void *context); /* is to call container_advance */
    void *context;
    struct channel *channel; /* for news of a fetch */
    const struct exec_env *exec_env;
    const struct runtime_kind *kind;
    enum { CONTAINER_HOLDING, CONTAINER_FETCHING, CONTAINER_PROBING } step; /* the latest begun */
    struct container_holder holder; /* also runs the commands that fetch for Apptainer */
    struct event *progress_timer;   /* NULL unless a step may be fetching the image */
    millis began;
    millis printed_at; /* when `last_output` was first seen */
    char *last_output;
    struct subprocess probe;
    int output_fd;
    size_t way;          /* which of the runtime's ways to start a container is being tried */
    char *first_failure; /* the runtime's complaint; Apptainer's first one says the most */
    char *image;
    char *image_id;    /* the start of a named image's digest; NULL if none is known */
    char *local_image; /* the unpacked directory, or the file in Apptainer's cache, or NULL */
    struct strv mounts;
    struct strv inside; /* the program's own words */
    bool isolates_ranks;
    char *mpi_library; /* that the program is linked with, or NULL */
};

/* After either has succeeded, a step is running, or else the program and argv_start of `exec_env`
 * are filled in. */
int container_begin(struct container *container, struct exec_env *exec_env, struct error *err);
int container_advance(struct container *container, struct exec_env *exec_env, struct error *err);
bool container_is_busy(const struct container *container);
/* A holder that is ready stays. */
void container_forget_step(struct container *container);
void container_free(struct container *container);
