/* The controller: the event loop that joins the supervisor, the launches and the record. */
#pragma once

#include "control/mission.h"

/* Returns the job's exit status, or -1 with the error set if nothing could be started. */
int run_mission(const struct mission *mission, bool ignore_hangup, struct error *err);
