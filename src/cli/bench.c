/* rankrun bench */
#include "bench/sweep/sweep.h"
#include "cli/commands.h"

struct request {
    struct strv words;
    bool ignore_hangup;
};

static int bench(const struct job *job, void *context, struct error *err)
{
    const struct request *request = context;
    struct buffer result = {0};
    int status = sweep_run(job, &request->words, request->ignore_hangup, &result, err);
    return command_conclude(&result, status, err);
}

int command_bench(const struct invocation *invocation)
{
    struct request request = {.ignore_hangup = invocation->hangup_was_ignored};
    strv_add_array(&request.words, invocation->words); /* before secrets are blanked out of them */
    int status = command_with_job(invocation, bench, &request);
    strv_free(&request.words);
    return status;
}
