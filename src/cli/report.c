/* rankrun report */
#include "bench/report/report.h"
#include "cli/commands.h"

static int report(const struct job *job, void *context, struct error *err)
{
    (void)context;
    struct buffer result = {0};
    int status = report_check(job, err) < 0
                     ? -1
                     : report_make(job, &job->command, &result, &(size_t){0}, err);
    return command_conclude(&result, status, err);
}

int command_report(const struct invocation *invocation)
{
    return command_with_job(invocation, report, NULL);
}
