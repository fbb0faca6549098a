/* rankrun run */
#include "control/run.h"
#include "cli/commands.h"
#include "prepare/sync/sync.h"

static int run(const struct mission *mission, const struct invocation *invocation,
               struct error *err)
{
    int status = sync_beforehand(mission, invocation->hangup_was_ignored);
    return status ? status : run_mission(mission, invocation->hangup_was_ignored, err);
}

int command_run(const struct invocation *invocation)
{
    return command_with_mission(invocation, run);
}
