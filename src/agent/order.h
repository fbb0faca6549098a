/* All that it takes to start one rank, from the controller's word until its process is there. */
#pragma once

#include "agent/anchors.h"

/* With no id, it has ended without ever running. */
struct order_result {
    pid_t pid;
    int wait_status;
    const char *start_error; /* may be NULL */
};

struct order {
    const struct context *context;
    struct start start;
    int fds[3];
    struct wiring_fds wiring;
    bool is_pending;
    /* Called once. It is to call order_release. */
    void (*settle)(struct order *order, struct order_result result);
};

/* Both settle it. The second takes an errno value. */
void order_start_plainly(struct order *order);
void order_fail(struct order *order, int reason);
/* Starts another command, which has its descriptors, in the rank's environment and place. */
pid_t order_spawn_as(const struct order *order, struct spawn *spawn);
/* The host's variables and the rank's. The caller frees the array, whose strings are borrowed. */
char **order_environment(const struct order *order);
void order_release(struct order *order);
