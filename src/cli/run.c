/* rankrun run */
#include "control/run.h"
#include "cli/arguments.h"
#include "cli/commands.h"

static int run_job(struct job *job, const struct invocation *invocation, struct error *err)
{
    if (job_finish(job, err) < 0)
        return -1;
    struct mission mission;
    int status = mission_prepare(&mission, job, err);
    if (status == 0)
        status = run_mission(&mission, invocation->hangup_was_ignored, err);
    mission_free(&mission);
    return status;
}

int command_run(const struct invocation *invocation)
{
    struct job job;
    struct error err;
    job_init(&job);
    int status = arguments_parse(invocation->words, &job, &err);
    if (status == 0 && job.help)
        status = command_help(&(struct invocation){.words = (char *[]){NULL}});
    else if (status == 0)
        status = run_job(&job, invocation, &err);
    job_free(&job);
    return status < 0 ? command_refuse(&err) : status;
}
