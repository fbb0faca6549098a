/* A launch's creation, planning, end and exit report. */
#include "control/launch/internal.h"

#include "base/text.h"
#include "control/launch/sampling.h"
#include "job/grouping.h"
#include "output/plan_text.h"
#include "plan/roles.h"

#include <stdlib.h>

void launch_tell(const struct launch *launch, struct input input)
{
    input.launch = launch->request.index;
    launch->request.run->tell(launch->request.run->context, &input);
}

void launch_note_fault(struct launch *launch, size_t agent, const char *fault, char *owned)
{
    if (launch->host_problems[agent]) {
        free(owned);
        return;
    }
    launch->host_problems[agent] = owned;
    launch->host_faults[agent] = fault;
    launch_tell(launch, (struct input){.kind = INPUT_HOST_UNFIT,
                                       .index = agent,
                                       .is_unhealthy = text_equal(fault, FAULT_HEALTH_GATE)});
}

void launch_note_problem(struct launch *launch, size_t agent, char *owned)
{
    launch_note_fault(launch, agent, NULL, owned);
}

void launch_refuse(struct launch *launch, const struct error *problem)
{
    if (!launch->plan_problem)
        launch->plan_problem = memcpy(mem_array(1, sizeof *problem), problem, sizeof *problem);
    launch_tell(launch, (struct input){.kind = INPUT_PLAN_REFUSED});
}

struct plan_heading launch_heading(const struct launch *launch)
{
    return run_spec_heading(launch->request.spec, launch->plan,
                            launch->mpi ? &launch->mpi->call : NULL);
}

void launch_tell_planned(const struct launch *launch)
{
    if (launch->request.run->goal != GOAL_RUN) {
        launch_tell(launch, (struct input){.kind = INPUT_PLAN_ONLY});
        return;
    }
    uint32_t *counts = mem_array(launch->hosts->count, sizeof *counts);
    for (size_t i = 0; i < launch->hosts->count; i++)
        counts[i] = launch->plan->hosts[i].rank_count;
    launch_tell(launch, (struct input){.kind = INPUT_PLANNED,
                                       .ranks_per_agent = counts,
                                       .has_launcher = launch->mpi != NULL});
    free(counts);
}

static int act_on_plan(struct launch *launch, struct error *err)
{
    struct mpi_startup *mpi = launch->mpi;
    const struct launch_context *run = launch->request.run;
    int result = mpi ? mpi_startup_compose(mpi, err) : 0;
    if (mpi && mpi->answers.running)
        return 0;
    if (result < 0)
        return -1;
    if (run->job->verbose && run->goal == GOAL_RUN) {
        struct plan_heading heading = launch_heading(launch);
        struct buffer text = {0};
        plan_text_append(&text, &heading, 1);
        run_spec_heading_free(&heading);
        note(LEVEL_DETAIL, "%s", buffer_text(&text));
        buffer_free(&text);
    }
    if (mpi && run->goal != GOAL_PLAN)
        return mpi_startup_start(mpi, err);
    launch_tell_planned(launch);
    return 0;
}

void launch_proceed(struct launch *launch)
{
    const struct mpi_startup *mpi = launch->mpi;
    bool may = launch->plan && !launch->plan_problem &&
               (!mpi || (mpi->local_env.has_reported && !mpi->is_stopping));
    struct error err;
    if (may && act_on_plan(launch, &err) < 0)
        launch_refuse(launch, &err);
}

/* A host that has come back with fewer devices, or a spare of another kind, would change the
 * world's size. */
static bool keeps_ranks_per_host(struct launch *launch)
{
    const struct numbers *before = launch->request.ranks_per_host;
    bool keeps = true;
    for (size_t i = 0; i < launch->hosts->count; i++) {
        uint32_t count = launch->plan->hosts[i].rank_count;
        if (before->items[i] == 0 || count == before->items[i])
            continue;
        launch_note_problem(launch, i,
                            str_format("it would get %u rank%s, in place of %u", count,
                                       text_plural(count), before->items[i]));
        keeps = false;
    }
    return keeps;
}

const struct plan *launch_plan(const struct launch *launch)
{
    return launch->plan;
}

static void tell_held_warnings(struct launch *launch)
{
    struct buffer lines = {0};
    host_groups_add_lines(&lines, launch->hosts, (const char *const *)launch->held_warnings);
    if (lines.length)
        note_print(LEVEL_WARNING, buffer_text(&lines) + strspn(buffer_text(&lines), "\n "));
    buffer_free(&lines);
    for (size_t i = 0; i < launch->hosts->count; i++)
        str_replace(&launch->held_warnings[i], NULL);
}

static void adopt_plan(struct launch *launch, struct plan *plan)
{
    const char *role = launch->job->role;
    launch->plan = plan;
    tell_held_warnings(launch);
    if (!keeps_ranks_per_host(launch))
        launch_refuse(launch, &(struct error){.text = "a restart must not change the job's size"});
    for (size_t i = 0; i < plan->warnings.count && launch->request.attempt == 0; i++)
        note(LEVEL_WARNING, "%s%s%s", role ? role : "", role ? ": " : "", plan->warnings.items[i]);
    launch_proceed(launch);
}

static struct plan_input describe_for_plan(const struct launch *launch)
{
    struct plan_input input = run_spec_plan_input(launch->request.spec);
    input.hosts = launch->hosts;
    input.facts = launch->discovery.facts;
    input.attempt = launch->request.attempt;
    input.growths = launch->request.growths;
    input.network = &launch->discovery.network;
    input.is_dry_launch = launch->request.run->goal == GOAL_DRY_LAUNCH;
    return input;
}

void launches_plan(struct launch *const *launches, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!launches[i]->is_discovered)
            return;
    struct plan_input *inputs = mem_array(count, sizeof *inputs);
    struct plan **plans = mem_array(count, sizeof(struct plan *));
    struct error err;
    for (size_t i = 0; i < count; i++)
        inputs[i] = describe_for_plan(launches[i]);
    bool fits = roles_plan(inputs, count, plans, &err) == 0 &&
                console_add_ranks(launches[0]->request.run->console, plans, count, &err) == 0;
    if (!fits)
        launch_refuse(launches[0], &err);
    for (size_t i = 0; i < count; i++) {
        if (fits)
            adopt_plan(launches[i], plans[i]);
        else
            plan_destroy(plans[i]);
    }
    free(plans);
    free(inputs);
}

void launch_follow_proof(struct launch *launch, int result, struct error *err)
{
    launch->is_discovered = launch->is_discovered || result > 0;
    if (result < 0)
        launch_refuse(launch, err);
    else if (result > 0)
        launch->request.run->discovered(launch->request.run->context);
}

struct launch *launch_start(struct launch_request request)
{
    const struct run_spec *spec = request.spec;
    struct launch *launch = mem_array(1, sizeof *launch);
    *launch =
        (struct launch){.request = request,
                        .job = spec->job,
                        .hosts = request.hosts,
                        .inspection.stall.rank = NOBODY,
                        .agents = agent_group_create(request.run->pool, launch_handlers(launch)),
                        .is_remote = mem_array(request.hosts->count, sizeof(bool)),
                        .held_warnings = mem_array(request.hosts->count, sizeof(char *)),
                        .host_problems = mem_array(request.hosts->count, sizeof(char *)),
                        .host_faults = mem_array(request.hosts->count, sizeof(char *)),
                        .memory_kills = mem_array(request.hosts->count, sizeof(char *))};
    discovery_init(&launch->discovery, launch->job, launch->hosts, launch->agents);
    if (spec->choice.launcher)
        launch->mpi = mpi_startup_create(launch);
    struct error err;
    if (agent_group_add(launch->agents, spec->choice.engine,
                        run_spec_engine_request(spec, launch->hosts), &err) < 0)
        launch_refuse(launch, &err);
    return launch;
}

static bool may_keep_agents(const struct launch *launch)
{
    return !launch->mpi && agent_group_can_idle(launch->agents);
}

void launch_destroy(struct launch *launch)
{
    bool keeps_agents = may_keep_agents(launch);
    launch_free_inspection(launch);
    sampling_destroy(launch->sampling);
    free(launch->bad_loss.message);
    free(launch->matched_line);
    for (size_t i = 0; launch->last_errors && i < launch->plan->world_size; i++) {
        last_error_free(&launch->last_errors[i]);
        collectives_free(&launch->last_collectives[i]);
    }
    free(launch->last_errors);
    free(launch->last_collectives);
    mpi_startup_destroy(launch->mpi);
    stdin_relay_destroy(launch->input);
    tell_held_warnings(launch);
    relay_destroy(launch->relay);
    plan_destroy(launch->plan);
    discovery_free(&launch->discovery);
    agent_group_release(launch->agents, keeps_agents);
    for (size_t i = 0; i < launch->hosts->count; i++) {
        free(launch->host_problems[i]);
        free(launch->memory_kills[i]);
    }
    free(launch->is_remote);
    free(launch->memory_kills);
    free(launch->host_problems);
    free(launch->held_warnings);
    free(launch->host_faults);
    free(launch->host_remedy);
    free(launch->plan_problem);
    json_decref(launch->hosts_by_address);
    strv_free(&launch->warnings);
    free(launch);
}

void launch_resume_output(struct launch *launch)
{
    if (launch->relay)
        relay_resume(launch->relay);
}

bool launch_reads_terminal(const struct launch *launch)
{
    return stdin_relay_reads_terminal(launch->input);
}

void launch_redirect_input(struct launch *launch)
{
    stdin_relay_redirect(launch->input);
}

void launch_wind_up(struct launch *launch)
{
    if (launch->mpi) {
        mpi_startup_wind_up(launch->mpi);
        return;
    }
    for (size_t i = 0; i < launch->hosts->count; i++)
        if (launch->host_problems[i])
            agent_dismiss(launch->agents, i);
    bool keeps_agents = may_keep_agents(launch);
    for (size_t i = 0; i < launch->hosts->count && !keeps_agents; i++)
        agent_dismiss(launch->agents, i);
}

bool launch_has_finished(const struct launch *launch)
{
    const struct mpi_startup *mpi = launch->mpi;
    return (agent_group_has_finished(launch->agents) || may_keep_agents(launch)) &&
           (!mpi || (!mpi_startup_is_running(mpi) && local_env_has_finished(&mpi->local_env)));
}

void launch_remark(const struct launch *launch, const struct outcome *outcome)
{
    if (launch->leftovers && outcome->status == OUTCOME_SUCCEEDED)
        note(LEVEL_NEWS, "ended %zu process%s that the job left running", launch->leftovers,
             launch->leftovers == 1 ? "" : "es");
    if (launch_has_just_held_ranks(launch) && outcome->status == OUTCOME_FAILED)
        note(LEVEL_WARNING, "rankrun itself may be the cause of this failure: it had no room for "
                            "the ranks' output, and kept them waiting");
}

void launch_name_bad_hosts(const struct launch *launch)
{
    for (size_t i = 0; i < launch->hosts->count; i++)
        if (launch->host_faults[i])
            launch_publish(launch, NO_RANK,
                           (struct run_event){.kind = EVENT_BAD_HOST,
                                              .host = launch->hosts->items[i].label,
                                              .fault = launch->host_faults[i],
                                              .message = launch->host_problems[i]});
}

bool launch_has_used_collectives(const struct launch *launch)
{
    const struct launch_state *state = launch->request.state;
    bool has = launch->last_collective > 0;
    for (size_t rank = 0; rank < state->rank_count; rank++)
        has =
            has || launch->last_collectives[rank].count || rank_may_be_victim(&state->ranks[rank]);
    return has;
}

static char *ask_engine(const struct launch *launch, const struct outcome *outcome)
{
    bool is_launchers = outcome->cause == CAUSE_LAUNCHER_LOST || outcome->cause == CAUSE_LEFT_EARLY;
    if (launch->request.state->is_mpi_broken && is_launchers)
        return mpi_startup_explain(launch->mpi);
    /* Only a step is told whether it was scancel, preemption or the time limit. */
    bool engine_knows = outcome->stopped_by == STOPPED_BY_SCHEDULER &&
                        launch->request.spec->choice.engine->starts_steps &&
                        agent_is_linked(launch->agents, 0);
    return engine_knows ? agent_explain(launch->agents, 0) : NULL;
}

void launch_make_report(struct launch *launch, struct outcome outcome, struct exit_report *report)
{
    char *engine_words = ask_engine(launch, &outcome);
    struct exit_report_input input = {
        .launch = launch->request.state,
        .hosts = launch->hosts,
        .host_problems = (const char *const *)launch->host_problems,
        .role = launch->plan || !launch->is_discovered ? launch->job->role : NULL,
        .host_remedy = launch->host_remedy,
        .has_other_roles = launch->request.run->job->role_count > 1,
        .plan_problem = launch->plan_problem,
        .logs = launch->relay ? relay_logs(launch->relay) : NULL,
        .engine_words = engine_words,
        .plan = launch->plan,
        .memory_kills = launch->memory_kills,
        .last_errors = launch->last_errors,
        .snapshots = launch_rank_snapshots(launch),
        .stall = launch_stall(launch),
        .idle_progress_file = launch->last_file_change ? NULL : launch->job->progress_file,
        .matched_pattern = launch->matched_pattern,
        .matched_line = launch->matched_line,
        .secrets = &launch->job->secrets,
        .hang_timeout = launch->job->hang_timeout,
        .grace = launch->job->grace,
        .time_limit = launch->job->time,
    };
    exit_report_create(report, outcome, &input);
    free(engine_words);
}
