/* Shell scripts that check runs on each host. A shell also works in a container where rankrun
 * cannot run. The scripts answer with lines of NAME=VALUE. */
#pragma once

#include "control/remote_exec.h"

#define HOST_QUERY_PACKAGES                                                                        \
    "torch", "tensorflow", "keras", "jax", "mxnet", "horovod", "deepspeed", "lightning", "mpi4py", \
        "numpy"

/* Runs where a rank would. Answers `python`, `package-NAME`, `no-module`, `shm` in kB, and `absent`
 * with the index of each path that cannot be read. */
void host_query_start_inside(struct remote_exec *remote, size_t host, const struct strv *paths);
/* Runs where a rank would. Answers where code is looked for, in listing_remote_op's words. */
void host_query_start_places(struct remote_exec *remote, size_t host);
/* Runs outside any container. Answers `cpu`, `gpu`, `kernel`, `driver`, `mpi`, `memory` and
 * `available` in kB, and `busy` for each process on a device. */
void host_query_start_outside(struct remote_exec *remote, size_t host, bool has_mpi);
/* Waits, and adds to each host's answers. */
void host_query_gather(struct remote_exec *remote, millis timeout, struct strv *answers);
