/* A plan for hosts that are not contacted, but taken to look like the --topology file. */
#pragma once

#include "control/mission.h"
#include "plan/plan.h"

struct preview {
    struct plan *plan;
    struct host_facts here;   /* this machine has the caller's own variables */
    struct host_facts remote; /* shares the hardware of `here` */
    struct host_facts *facts; /* shallow copies, one per host */
    struct network network;
    struct launcher_call call; /* if the mission has a launcher */
};

/* The preview is to be freed even after a failure. */
int preview_create(struct preview *preview, const struct mission *mission, struct error *err);
void preview_free(struct preview *preview);
