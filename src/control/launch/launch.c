#include "control/launch/internal.h"

#include "base/text.h"
#include "record/plan_json.h"
#include "record/plan_text.h"

#include <stdlib.h>

void launch_report(const struct launch *launch, struct run_event event)
{
    event.launch = launch->setting.index;
    launch->setting.report(launch->setting.context, &event);
}

void launch_note_problem(struct launch *launch, size_t agent, char *owned)
{
    if (launch->host_problems[agent])
        free(owned);
    else
        launch->host_problems[agent] = owned;
}

static void refuse_plan(struct launch *launch, const struct error *err)
{
    launch->plan_problem = str_copy(err->text);
    launch_report(launch, (struct run_event){.kind = EVENT_PLAN_REFUSED});
}

char *launch_plan_text(const struct launch *launch)
{
    struct strv command = {0};
    fleet_add_command(launch->fleet, &command);
    char *text = plan_text(launch->plan, launch->setting.mission->engine->name, &command);
    strv_free(&command);
    return text;
}

static void print_plan(const struct launch *launch)
{
    struct buffer out = {0};
    if (launch->job->json) {
        launch_append_plan(launch, &out);
    } else {
        char *text = launch_plan_text(launch);
        text_add_printable(&out, text, strlen(text));
        free(text);
    }
    buffer_add_text(&out, "\n");
    console_print(launch->setting.console, buffer_text(&out));
    buffer_free(&out);
}

static int make_plan(struct launch *launch, struct error *err)
{
    const struct launch_setting *setting = &launch->setting;
    const struct survey *survey = &launch->survey;
    launch->plan = plan_create((struct plan_input){launch->job, launch->hosts, survey->facts,
                                                   &survey->network, setting->run_id, 0, false},
                               err);
    if (!launch->plan || console_add_ranks(setting->console, launch->plan, err) < 0)
        return -1;
    for (size_t i = 0; i < launch->plan->warnings.count; i++)
        console_say(setting->console, TONE_WARNING, "%s", launch->plan->warnings.items[i]);
    if (launch->job->plan_only) {
        print_plan(launch);
        launch_report(launch, (struct run_event){.kind = EVENT_PLAN_WAS_ALL});
        return 0;
    }
    uint32_t *counts = mem_array(launch->hosts->count, sizeof *counts);
    for (size_t i = 0; i < launch->hosts->count; i++)
        counts[i] = launch->plan->hosts[i].rank_count;
    launch_report(launch, (struct run_event){.kind = EVENT_PLANNED, .ranks_per_agent = counts});
    free(counts);
    return 0;
}

void launch_follow_proof(struct launch *launch, int verdict, struct error *err)
{
    if (verdict < 0 || (verdict > 0 && make_plan(launch, err) < 0))
        refuse_plan(launch, err);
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
    launch->fleet =
        fleet_create(setting.mission->engine, request, setting.console, launch_handlers(launch));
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
    plan_json_append(json, launch->plan, launch->setting.mission->engine->name, &command, NULL);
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
