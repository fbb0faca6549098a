/* rankrun sync */
#include "prepare/sync/sync.h"
#include "cli/commands.h"

static int perform(const struct mission *mission, const struct invocation *invocation,
                   struct error *err)
{
    struct buffer result = {0};
    command_warn(mission->job, &mission->warnings);
    int status = sync_hosts(mission, invocation->hangup_was_ignored, &result, err);
    return command_conclude(&result, status, err);
}

int command_sync(const struct invocation *invocation)
{
    return command_with_mission(invocation, perform);
}
