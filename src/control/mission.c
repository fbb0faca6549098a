#include "control/mission.h"

#include "control/caller.h"
#include "job/roster.h"
#include "plan/size.h"

int mission_prepare(struct mission *mission, const struct job *job, struct error *err)
{
    *mission = (struct mission){.job = job};
    if (roster_gather(job, engine_this_host(), &mission->hosts, &mission->warnings, err) < 0 ||
        size_choose_hosts(job, &mission->hosts, err) < 0)
        return -1;
    mission->engine = engine_choose(job, &mission->hosts, err);
    if (!mission->engine || caller_brief(job, &mission->briefing, &mission->warnings, err) < 0)
        return -1;
    return caller_engine_env(&mission->briefing, mission->engine->program, &mission->engine_env,
                             err);
}

void mission_free(struct mission *mission)
{
    hosts_free(&mission->hosts);
    strv_free(&mission->engine_env);
    briefing_free(&mission->briefing);
    strv_free(&mission->warnings);
}
