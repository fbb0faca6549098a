/* rankrun report */
#include "bench/report/report.h"
#include "base/file.h"
#include "cli/commands.h"
#include "runs/registry.h"

/* An operand that is no path may be a run's id or name. */
static void find_runs(struct strv *operands)
{
    for (size_t i = 0; i < operands->count; i++) {
        struct known_runs runs = {0};
        struct strv one = {&operands->items[i], 1};
        if (!path_exists(operands->items[i]) &&
            registry_find(&one, false, &runs, &(struct error){0}) == 0)
            str_replace(&operands->items[i], str_copy(runs.items->directory));
        registry_free(&runs);
    }
}

static int report(struct job *job, const struct command_flags *flags, void *context,
                  struct error *err)
{
    (void)context;
    struct buffer result = {0};
    find_runs(&job->command);
    int status = report_check(job, &flags->report, err) < 0
                     ? -1
                     : report_make(job, &flags->report, &job->command, &result, &(size_t){0}, err);
    return command_conclude(&result, status, err);
}

int command_report(const struct invocation *invocation)
{
    return command_with_job(invocation, report, NULL);
}
