/* Takes a host from the briefing to "ready" or "refused", and answers probes until ranks start. */
#pragma once

#include "agent/anchors.h"
#include "agent/container.h"
#include "agent/port.h"
#include "agent/probes.h"
#include "agent/setup.h"

struct preparation {
    struct loop *loop;
    struct channel *channel;
    struct briefing briefing;
    struct context context;
    struct setup setup;
    char *setup_output;
    struct container container;
    struct anchors *anchors;
    struct port port;
    struct probes *probes;
    int tenancy_fd;
    bool ready;
};

void preparation_init(struct preparation *preparation, struct loop *loop, struct channel *channel);
/* Takes over the briefing's contents. The verdict goes to the channel, now or after setup. */
void preparation_begin(struct preparation *preparation, struct briefing *briefing);
/* Ignores a process that is not the setup shell or the container's trial. */
void preparation_note_exit(struct preparation *preparation, pid_t pid, int wait_status);
/* It will not become ready, and the end of what it has started is no longer news. */
void preparation_abandon(struct preparation *preparation);
/* Frees the master port for rank 0. */
void preparation_stop_listening(struct preparation *preparation);
/* No process is left, so the next attempt may have the host and the port. */
void preparation_vacate(struct preparation *preparation);
void preparation_free(struct preparation *preparation);
