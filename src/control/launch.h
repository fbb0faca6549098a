/* One role's ranks in one attempt. It turns its agents' messages into inputs for the supervisor,
 * and the supervisor's actions into messages. */
#pragma once

#include "control/agent_pool.h"
#include "control/breakpoints.h"
#include "control/run_spec.h"
#include "control/run_watch.h"
#include "output/console.h"
#include "output/exit_report.h"
#include "output/log_store.h"
#include "supervise/inputs.h"

enum run_goal {
    GOAL_RUN,
    GOAL_PLAN,
    GOAL_DRY_LAUNCH, /* a plan, for which MPI's launcher is run too */
};

/* What all launches of a run share. */
struct launch_context {
    const struct job *job; /* the whole one, with its roles */
    enum run_goal goal;
    struct agent_pool *pool;
    struct console *console;
    struct log_store *logs;
    struct run_watch *watch;
    struct breakpoints *breakpoints;
    json_t *first_health;          /* as host_health.h has it */
    const char *run_directory;     /* or NULL */
    const char *current_directory; /* likewise */
    void (*tell)(void *context, const struct input *input);
    void (*publish)(void *context, struct run_event event); /* of the present attempt */
    void (*discovered)(void *context);                      /* a launch can be planned */
    void (*inspected)(void *context); /* every agent of a launch has answered */
    void *context;
};

/* All borrowed. */
struct launch_request {
    const struct launch_context *run;
    const struct run_spec *spec; /* the role's */
    const struct hosts *hosts;
    const struct launch_state *state;
    size_t index; /* among the supervisor's launches */
    uint32_t attempt;
    uint32_t growths;
    const struct numbers *ranks_per_host; /* that each host's place has had before, or 0 */
};

struct launch;

/* The first rank to have printed a NaN loss. */
struct bad_loss {
    uint32_t rank;
    char *message; /* NULL if there is none, or if its loss has recovered */
    bool was_announced;
};

/* An engine that cannot start is reported as a refusal. */
struct launch *launch_start(struct launch_request request);
/* With --preload, its agents stay in the pool for another attempt. */
void launch_destroy(struct launch *launch);

void launch_perform(struct launch *launch, const struct action *action);
/* To be called when the console or the logs may have room again. */
void launch_resume_output(struct launch *launch);
/* No rank is left, so the agents and MPI's launcher may go. */
void launch_wind_up(struct launch *launch);
/* Whether the engine's processes have ended, or the agents are idle. */
bool launch_has_finished(const struct launch *launch);

/* The roles are planned together, so this does nothing until every launch is discovered. */
void launches_plan(struct launch *const *launches, size_t count);
/* NULL until it is planned. */
const struct plan *launch_plan(const struct launch *launch);
/* Only once it is planned. */
struct plan_heading launch_heading(const struct launch *launch);

/* Asks the agents of the living ranks what those are doing. */
void launch_inspect(struct launch *launch, struct inspect request);
/* Whether every agent has answered. */
bool launch_is_inspected(const struct launch *launch);
void launch_close_inspection(struct launch *launch);
/* Looks again for a stall, with what the ranks have reported as they ended. */
void launch_complete_inspection(struct launch *launch);
/* These two give the results of the closed inspection. There is one snapshot for each rank, or NULL
 * before any inspection. */
const struct rank_snapshot *launch_rank_snapshots(const struct launch *launch);
const struct stall *launch_stall(const struct launch *launch);
bool launch_has_just_held_ranks(const struct launch *launch);
/* The monotonic time of its last sign of progress, or of a rank's last output; 0 for none. */
millis launch_last_active(const struct launch *launch);
millis launch_last_output(const struct launch *launch, size_t rank);

/* NULL until its ranks have started. */
const struct sampling *launch_sampling(const struct launch *launch);
const struct bad_loss *launch_bad_loss(const struct launch *launch);
/* Whether a person at a terminal can answer a debugger's prompt. */
bool launch_reads_terminal(const struct launch *launch);
/* Standard input is now for another debugger, or for rank 0 again. */
void launch_redirect_input(struct launch *launch);

/* Prints the closing notes that the exit report lacks, such as the number of leftover processes. */
void launch_remark(const struct launch *launch, const struct outcome *outcome);
/* Publishes EVENT_BAD_HOST for each host that was lost or has failed the health gate. */
void launch_name_bad_hosts(const struct launch *launch);
/* Whether the hook has seen a collective, or a rank has failed like the victim of one. The hook
 * sees only PyTorch's collectives. */
bool launch_has_used_collectives(const struct launch *launch);
void launch_make_report(struct launch *launch, struct outcome outcome, struct exit_report *report);
