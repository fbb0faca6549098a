/* Stands between the first host's controller and a joined host's agent, for one launch. The agent
 * runs this host's own command line, and its ranks' output is shown here too. */
#pragma once

#include "control/guest/mirror.h"
#include "engine/engine.h"

struct bridge;

/* Takes over the link. The others are borrowed. */
struct bridge *bridge_create(struct loop *loop, const struct job *job, const struct briefing *own,
                             struct mirror *mirror, struct agent_link link);
void bridge_destroy(struct bridge *bridge);
/* Once the mirror has room again. */
void bridge_resume(struct bridge *bridge);
/* Asks the controller to treat the signal as its own. False if it cannot be asked. */
bool bridge_pass_signal(struct bridge *bridge, int number);
/* The agent then stops its ranks, and exits. */
void bridge_close(struct bridge *bridge);
void bridge_note_exit(struct bridge *bridge, pid_t pid, int wait_status);
bool bridge_has_agent(const struct bridge *bridge);
bool bridge_fell_silent(const struct bridge *bridge);
