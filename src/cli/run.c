/* rankrun run */
#include "control/run.h"
#include "base/status.h"
#include "cli/commands.h"
#include "control/guest.h"
#include "engine/join/party.h"
#include "prepare/sync/sync.h"

static int run(const struct mission *mission, const struct invocation *invocation,
               struct error *err)
{
    bool ignore_hangup = invocation->hangup_was_ignored;
    if (mission->is_guest)
        return command_conclude(&(struct buffer){0}, guest_attend(mission->job, ignore_hangup, err),
                                err);
    int status = sync_beforehand(mission, ignore_hangup);
    status = status ? status : run_mission(mission, ignore_hangup, err);
    party_dismiss(mission->party, status < 0 ? STATUS_OWN_FAILURE : status,
                  status < 0 ? err->text : NULL);
    return status;
}

int command_run(const struct invocation *invocation)
{
    return command_with_mission(invocation, run);
}
