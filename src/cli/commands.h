/* rankrun's commands. Each returns the exit status. */
#pragma once

#include "base/buffer.h"
#include "control/run_spec.h"
#include "control/submission.h"
#include "job/command_flags.h"

#include <stdbool.h>

struct invocation {
    const char *verb; /* the command's name */
    char **words;     /* after the command's name; they are the process's own, and end with NULL */
    bool is_queued;   /* the line began with "submit" */
};

/* Where the first screen of help names a command. */
enum command_section { SECTION_JOBS, SECTION_RUNS, SECTION_LAUNCHERS, SECTION_OTHERS };

enum { MOST_EXAMPLES = 6 };

struct example {
    const char *purpose;
    const char *line;
};

struct command {
    const char *name;
    const char *summary; /* NULL for an internal one. The first screen has room for 30 letters */
    int (*run)(const struct invocation *invocation);
    enum command_section section;
    const char *usage; /* what follows the name */
    const char *description;
    struct example examples[MOST_EXAMPLES];
    const char *notes; /* they follow the options; or NULL */
};

/* Ends with an entry whose name is NULL. */
extern const struct command commands[];
/* NULL if there is no such command, or only an internal one. */
const struct command *command_find(const char *name);

/* For a line that names no command. The first word may then be a misspelt command. */
int command_run(const struct invocation *invocation);
int command_named_run(const struct invocation *invocation);
int command_plan(const struct invocation *invocation);
int command_submit(const struct invocation *given);
int command_trust(const struct invocation *invocation);
int command_sync(const struct invocation *invocation);
int command_check(const struct invocation *invocation);
int command_exec(const struct invocation *invocation);
int command_ps(const struct invocation *invocation);
int command_logs(const struct invocation *invocation);
int command_top(const struct invocation *invocation);
int command_stop(const struct invocation *invocation);
int command_wait(const struct invocation *invocation);
int command_rerun(const struct invocation *invocation);
int command_prune(const struct invocation *invocation);
int command_bench(const struct invocation *invocation);
int command_report(const struct invocation *invocation);
int command_foreign(const struct invocation *invocation);
int command_completion(const struct invocation *invocation);
int command_manual(const struct invocation *invocation);
int command_schema(const struct invocation *invocation);
int command_help(const struct invocation *invocation);
int command_version(const struct invocation *invocation);
int command_agent(const struct invocation *invocation);

/* Both return the exit status, or -1 with the error set. */
typedef int job_fn(struct job *job, const struct command_flags *flags, void *context,
                   struct error *err);
typedef int run_spec_fn(struct run_spec *spec, const struct command_flags *flags,
                        struct error *err);
/* These read a job from the command line, and hand it or its run spec to `perform`. */
int command_with_job(const struct invocation *invocation, job_fn *perform, void *context);
int command_with_run_spec(const struct invocation *invocation, run_spec_fn *perform);

/* Queues the job, whose words follow the verb. Returns as a job_fn does. The submission starts
 * zeroed, and is to be freed in any case. */
int command_queue_job(struct submission *submission, const struct job *job, struct error *err);
/* If this run repeats another, says whether the job differs. */
void command_compare_with_rerun(const struct job *job);

/* These print the error or the text, and return the exit status. */
int command_refuse(const struct error *err);
int command_print(struct buffer *owned);
/* Prints the result, and then the error if that is set. Returns as a job_fn does. */
int command_conclude(struct buffer *result, int status, struct error *err);
void command_warn(const struct strv *warnings);
