/* rankrun ps, top, logs, attach, stop, wait and prune */
#include "cli/commands.h"
#include "runs/listing.h"
#include "runs/playback.h"
#include "runs/pruning.h"
#include "runs/stopping.h"
#include "runs/top.h"
#include "runs/waiting.h"

typedef int result_fn(const struct job *job, const struct command_flags *flags,
                      struct buffer *result, struct error *err);

static int print_result(struct job *job, const struct command_flags *flags, void *context,
                        struct error *err)
{
    struct buffer result = {0};
    int status = (*(result_fn **)context)(job, flags, &result, err);
    return command_conclude(&result, status, err);
}

static int command_with_result(const struct invocation *invocation, result_fn *make)
{
    return command_with_job(invocation, print_result, &make);
}

int command_ps(const struct invocation *invocation)
{
    return command_with_result(invocation, listing_make);
}

int command_stop(const struct invocation *invocation)
{
    return command_with_result(invocation, stopping_stop);
}

int command_wait(const struct invocation *invocation)
{
    return command_with_result(invocation, waiting_wait);
}

int command_prune(const struct invocation *invocation)
{
    return command_with_result(invocation, pruning_prune);
}

static int print_logs(struct job *job, const struct command_flags *flags, void *context,
                      struct error *err)
{
    (void)context;
    return (job->verb == VERB_ATTACH ? playback_attach : playback_print)(job, flags, err);
}

int command_logs(const struct invocation *invocation)
{
    return command_with_job(invocation, print_logs, NULL);
}

static int show_top(struct job *job, const struct command_flags *flags, void *context,
                    struct error *err)
{
    (void)flags;
    (void)context;
    return top_show(job, err);
}

int command_top(const struct invocation *invocation)
{
    return command_with_job(invocation, show_top, NULL);
}
