/* Prepares this host for an attempt, and answers with MSG_READY or MSG_REFUSED. Then answers other
 * hosts' probes until ranks start. */
#pragma once

#include "agent/host/compile_caches.h"
#include "agent/host/container.h"
#include "agent/host/health_gate.h"
#include "agent/host/network_probes.h"
#include "agent/host/port.h"
#include "agent/host/setup_script.h"
#include "agent/mpi/pmi_stubs.h"
#include "base/capture.h"

struct host_setup {
    struct channel *channel;
    struct host_config config;
    struct exec_env exec_env;
    struct health_gate gate;
    struct setup setup;
    char *setup_output;
    struct compile_caches compile_caches;
    struct container container;
    struct capture_cache loader_answers;
    struct pmi_stubs *stubs;
    struct port port;
    struct probes *probes;
    int attempt_lock_fd;
    bool ready;
};

void host_setup_init(struct host_setup *host_setup, struct channel *channel);
/* Takes over the host config's contents. The answer goes to the channel, now or later. */
void host_setup_begin(struct host_setup *host_setup, struct host_config *config);
/* Gives the setup up. The exits of its processes are then not reported. */
void host_setup_abandon(struct host_setup *host_setup);
/* Frees the master port for rank 0. */
void host_setup_stop_listening(struct host_setup *host_setup);
/* No process is left, so the next attempt may have the host and the port. */
void host_setup_vacate(struct host_setup *host_setup);
void host_setup_free(struct host_setup *host_setup);
