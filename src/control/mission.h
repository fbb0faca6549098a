/* Everything about a run that is settled before any host is contacted. */
#pragma once

#include "engine/engine.h"
#include "link/message.h"

struct mission {
    const struct job *job;
    struct hosts hosts;
    const struct engine *engine;
    struct strv engine_env;
    struct briefing briefing;
    struct strv warnings;
};

/* The mission is to be freed even after a failure. */
int mission_prepare(struct mission *mission, const struct job *job, struct error *err);
void mission_free(struct mission *mission);
