/* Tests, in the ranks' own context, what would break the job. */
#pragma once

#include "control/mission.h"

/* Returns the exit status, or -1 with the error set. */
int check_hosts(const struct mission *mission, bool ignore_hangup, struct buffer *result,
                struct error *err);
