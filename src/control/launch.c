#include "control/launch.h"

#include "base/text.h"
#include "control/input.h"
#include "control/relay.h"
#include "control/survey.h"
#include "plan/rank_env.h"
#include "record/plan_json.h"
#include "record/plan_text.h"
#include "supervise/symptoms.h"

#include <stdlib.h>

struct launch {
    struct launch_setting setting;
    const struct job *job;
    const struct hosts *hosts;
    struct fleet *fleet;
    struct survey survey;
    struct plan *plan;
    struct relay *relay; /* once ranks have started */
    struct input *input;
    char **host_problems;
    char *plan_problem;
    size_t leftovers;
};

static void report(const struct launch *launch, struct run_event event)
{
    event.launch = launch->setting.index;
    launch->setting.report(launch->setting.context, &event);
}

/* A host's first problem is the one that explains the others. */
static void note_problem(struct launch *launch, size_t agent, char *owned)
{
    if (launch->host_problems[agent])
        free(owned);
    else
        launch->host_problems[agent] = owned;
}

static void refuse_plan(struct launch *launch, const struct error *err)
{
    launch->plan_problem = str_copy(err->text);
    report(launch, (struct run_event){.kind = EVENT_PLAN_REFUSED});
}

static int make_plan(struct launch *launch, struct error *err)
{
    const struct launch_setting *setting = &launch->setting;
    const struct survey *survey = &launch->survey;
    launch->plan = plan_create((struct plan_input){launch->job, launch->hosts, survey->facts,
                                                   &survey->network, setting->run_id, 0},
                               err);
    if (!launch->plan || console_add_ranks(setting->console, launch->plan, err) < 0)
        return -1;
    if (survey->network.warning)
        console_say(setting->console, TONE_WARNING, "%s", survey->network.warning);
    uint32_t *counts = mem_array(launch->hosts->count, sizeof *counts);
    for (size_t i = 0; i < launch->hosts->count; i++)
        counts[i] = launch->plan->hosts[i].rank_count;
    report(launch, (struct run_event){.kind = EVENT_PLANNED, .ranks_per_agent = counts});
    free(counts);
    return 0;
}

static void follow_proof(struct launch *launch, int verdict, struct error *err)
{
    if (verdict < 0 || (verdict > 0 && make_plan(launch, err) < 0))
        refuse_plan(launch, err);
}

static bool runs_rank(const struct launch *launch, size_t agent, uint32_t rank)
{
    return launch->relay && rank < launch->plan->world_size &&
           launch->plan->ranks[rank].host == agent;
}

static void on_ready(struct launch *launch, size_t agent, struct ready *ready)
{
    survey_note_facts(&launch->survey, agent, &ready->facts);
    char *output = text_trimmed(ready->setup_output);
    if (*output)
        console_say(launch->setting.console, TONE_DETAIL, "setup on %s printed:\n%s",
                    launch->hosts->items[agent].label, output);
    free(output);
    report(launch, (struct run_event){.kind = EVENT_AGENT_READY, .index = agent});
}

static void on_rank_ended(struct launch *launch, size_t agent, const struct ended *ended)
{
    const struct buffer *errors =
        rank_logs_tail(relay_logs(launch->relay), ended->rank, STREAM_ERR);
    struct rank_end end = {
        .wait_status = (int)ended->wait_status,
        .never_ran = ended->start_error != NULL,
        .was_asked = ended->was_asked,
        .was_forced = ended->was_forced,
        .blames_peer =
            ended->wait_status && launch->plan->world_size > 1 && symptoms_blame_peer(errors),
    };
    if (ended->start_error)
        note_problem(launch, agent, str_copy(ended->start_error));
    report(launch, (struct run_event){.kind = EVENT_RANK_ENDED, .index = ended->rank, .end = end});
}

static void on_cleared(struct launch *launch, size_t agent, const struct cleared *cleared)
{
    launch->leftovers += cleared->leftovers;
    if (cleared->survivors)
        note_problem(launch, agent,
                     str_format("still there despite SIGKILL, probably stuck in a "
                                "driver or on a file server: %s",
                                cleared->survivors));
    fleet_dismiss(launch->fleet, agent);
    report(launch, (struct run_event){.kind = EVENT_AGENT_CLEARED, .index = agent});
}

static void on_message(void *context, size_t agent, struct message *message)
{
    struct launch *launch = context;
    struct error err;
    switch (message->type) {
    case MSG_READY:
        on_ready(launch, agent, &message->ready);
        break;
    case MSG_REFUSED:
        note_problem(launch, agent, str_copy(message->refusal.reason));
        report(launch, (struct run_event){.kind = EVENT_AGENT_REFUSED,
                                          .index = agent,
                                          .status = (int)message->refusal.status});
        break;
    case MSG_PROBED:
        follow_proof(launch, survey_note_probe(&launch->survey, agent, &message->probed, &err),
                     &err);
        break;
    case MSG_OUTPUT:
        if (runs_rank(launch, agent, message->output.rank))
            relay_output(launch->relay, &message->output);
        break;
    case MSG_INPUT_TAKEN:
        input_resume(launch->input);
        break;
    case MSG_ENDED:
        if (runs_rank(launch, agent, message->ended.rank))
            on_rank_ended(launch, agent, &message->ended);
        break;
    case MSG_LEAVING:
        note_problem(launch, agent, str_copy(message->reason));
        report(launch, (struct run_event){.kind = EVENT_AGENT_LEAVING, .index = agent});
        break;
    case MSG_CLEARED:
        on_cleared(launch, agent, &message->cleared);
        break;
    default:
        break;
    }
}

static void on_linked(void *context, size_t agent, bool can_be_cut)
{
    struct launch *launch = context;
    survey_brief(&launch->survey, agent, &launch->setting.mission->briefing, can_be_cut);
}

static void on_lost(void *context, size_t agent, const char *reason)
{
    note_problem(context, agent, str_copy(reason));
    report(context, (struct run_event){.kind = EVENT_AGENT_LOST, .index = agent});
}

static void send_start(struct launch *launch, uint32_t rank)
{
    struct message message = {.type = MSG_START, .start = {.rank = rank}};
    message.start.credit = relay_window(launch->relay);
    message.start.gets_input = rank == 0 && launch->input;
    plan_add_argv(launch->plan, rank, &message.start.argv);
    rank_env_add(launch->plan, rank, &message.start.env);
    fleet_send(launch->fleet, launch->plan->ranks[rank].host, &message);
    message_free(&message);
}

static void show_plan(const struct launch *launch)
{
    struct strv command = {0};
    fleet_add_command(launch->fleet, &command);
    char *text = plan_text(launch->plan, launch->setting.mission->engine->name, &command);
    console_say(launch->setting.console, TONE_DETAIL, "%s", text);
    free(text);
    strv_free(&command);
}

static void start_ranks(struct launch *launch)
{
    const struct launch_setting *setting = &launch->setting;
    if (launch->job->verbose)
        show_plan(launch);
    launch->relay = relay_create(setting->loop, launch->plan, launch->fleet, setting->console,
                                 setting->run_directory);
    launch->input = input_create(setting->loop, launch->fleet, setting->console);
    for (uint32_t rank = 0; rank < launch->plan->world_size; rank++)
        send_start(launch, rank);
    fleet_flush(launch->fleet);
}

static void name_latecomers(struct launch *launch, const struct launch_state *state)
{
    struct duration_text timeout = duration_format(launch->job->start_timeout);
    if (launch->survey.prover)
        launch->plan_problem = str_format("the network between the hosts was not proved within %s "
                                          "(--start-timeout)",
                                          timeout.text);
    for (size_t i = 0; i < state->agent_count; i++) {
        if (state->agents[i].readiness != AGENT_STARTING)
            continue;
        bool in_setup = fleet_is_linked(launch->fleet, i) && launch->job->setup.count;
        char *why =
            in_setup ? str_copy("--setup was still running") : fleet_explain(launch->fleet, i);
        note_problem(
            launch, i,
            str_format("not ready after %s (--start-timeout): %s", timeout.text,
                       why ? why
                           : "its agent was still looking for the directory and the program"));
        free(why);
    }
}

static void stop_agents(struct launch *launch, int number)
{
    fleet_broadcast(launch->fleet, &(struct message){.type = MSG_STOP, .signal = (uint32_t)number});
    for (size_t i = 0; i < launch->hosts->count; i++) {
        if (!fleet_is_linked(launch->fleet, i)) {
            fleet_dismiss(launch->fleet, i);
            report(launch, (struct run_event){.kind = EVENT_AGENT_CLEARED, .index = i});
        }
    }
}

static void abandon_agents(struct launch *launch, const struct launch_state *state)
{
    for (size_t i = 0; i < state->agent_count; i++) {
        if (state->agents[i].is_gone)
            continue;
        note_problem(launch, i, str_copy("it never confirmed that its processes have ended"));
        fleet_dismiss(launch->fleet, i);
    }
}

void launch_perform(struct launch *launch, const struct action *action,
                    const struct launch_state *state)
{
    struct error err;
    switch (action->kind) {
    case ACTION_PLAN:
        follow_proof(launch, survey_begin_proof(&launch->survey, &err), &err);
        break;
    case ACTION_START:
        start_ranks(launch);
        break;
    case ACTION_NAME_LATECOMERS:
        name_latecomers(launch, state);
        break;
    case ACTION_STOP:
        stop_agents(launch, action->signal);
        break;
    case ACTION_KILL:
        fleet_broadcast(launch->fleet, &(struct message){.type = MSG_KILL});
        break;
    case ACTION_ABANDON:
        abandon_agents(launch, state);
        break;
    }
}

struct launch *launch_start(struct launch_setting setting)
{
    struct launch *launch = mem_array(1, sizeof *launch);
    launch->setting = setting;
    launch->job = setting.mission->job;
    launch->hosts = &setting.mission->hosts;
    launch->host_problems = mem_array(launch->hosts->count, sizeof *launch->host_problems);
    struct engine_request request = {.loop = setting.loop,
                                     .job = launch->job,
                                     .hosts = launch->hosts,
                                     .env = &setting.mission->engine_env};
    launch->fleet = fleet_create(setting.mission->engine, request, setting.console,
                                 (struct fleet_handlers){on_linked, on_message, on_lost, launch});
    survey_init(&launch->survey, launch->job, launch->hosts, launch->fleet);
    struct error err;
    if (fleet_start(launch->fleet, &err) < 0)
        refuse_plan(launch, &err);
    fleet_flush(launch->fleet);
    return launch;
}

void launch_destroy(struct launch *launch)
{
    input_destroy(launch->input);
    relay_destroy(launch->relay);
    plan_destroy(launch->plan);
    survey_free(&launch->survey);
    fleet_destroy(launch->fleet);
    for (size_t i = 0; i < launch->hosts->count; i++)
        free(launch->host_problems[i]);
    free(launch->host_problems);
    free(launch->plan_problem);
    free(launch);
}

void launch_broadcast(struct launch *launch, const struct message *message)
{
    fleet_broadcast(launch->fleet, message);
}

void launch_child_ended(struct launch *launch, pid_t pid, int wait_status)
{
    fleet_child_ended(launch->fleet, pid, wait_status);
}

void launch_resume_output(struct launch *launch)
{
    if (launch->relay)
        relay_resume(launch->relay);
}

bool launch_has_finished(const struct launch *launch)
{
    return fleet_has_finished(launch->fleet);
}

bool launch_logs_are_drained(const struct launch *launch)
{
    return !launch->relay || rank_logs_are_drained(relay_logs(launch->relay));
}

void launch_append_plan(const struct launch *launch, struct buffer *json)
{
    struct strv command = {0};
    fleet_add_command(launch->fleet, &command);
    plan_json_append(json, launch->plan, launch->setting.mission->engine->name, &command);
    strv_free(&command);
}

void launch_remark(const struct launch *launch, const struct outcome *outcome)
{
    if (launch->relay)
        relay_report_losses(launch->relay);
    if (launch->leftovers && outcome->status == RUN_SUCCEEDED)
        console_say(launch->setting.console, TONE_NEWS,
                    "ended %zu process%s that the job left running", launch->leftovers,
                    launch->leftovers == 1 ? "" : "es");
}

struct evidence launch_evidence(const struct launch *launch, const struct launch_state *state)
{
    return (struct evidence){
        .launch = state,
        .hosts = launch->hosts,
        .host_problems = (const char *const *)launch->host_problems,
        .plan_problem = launch->plan_problem,
        .logs = launch->relay ? relay_logs(launch->relay) : NULL,
        .grace = launch->job->grace,
    };
}
