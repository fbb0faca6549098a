#include "control/mission.h"

#include "base/env.h"
#include "control/caller.h"
#include "job/roster.h"
#include "plan/size.h"

#include <stdlib.h>

/* People write CUDA_VISIBLE_DEVICES=2,3 before a launcher and expect every host to obey. */
static void warn_of_local_devices(struct mission *mission)
{
    static const char *const names[] = {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
                                        "HIP_VISIBLE_DEVICES", "HABANA_VISIBLE_MODULES"};
    const struct job *job = mission->job;
    for (size_t i = 0; i < COUNT_OF(names) && mission->engine != &engine_local && !job->devices;
         i++)
        if (getenv(names[i]) && !env_get(&mission->briefing.env, names[i]) &&
            !strv_contains(&job->unset, names[i]))
            strv_add_owned(&mission->warnings,
                           str_format("%s describes this machine, so other hosts do not get it; "
                                      "to choose their devices, give --devices",
                                      names[i]));
}

int mission_prepare(struct mission *mission, const struct job *job, struct error *err)
{
    *mission = (struct mission){.job = job};
    if (roster_gather(job, engine_this_host(), &mission->hosts, &mission->warnings, err) < 0 ||
        size_choose_hosts(job, &mission->hosts, err) < 0)
        return -1;
    mission->engine = engine_choose(job, &mission->hosts, err);
    if (!mission->engine || caller_brief(job, &mission->briefing, &mission->warnings, err) < 0)
        return -1;
    warn_of_local_devices(mission);
    if (job->topology)
        return 0;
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
