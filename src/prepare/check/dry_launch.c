#include "prepare/check/dry_launch.h"

#include "base/text.h"
#include "control/run.h"
#include "job/hostlist.h"
#include "output/events.h"

#include <stdlib.h>

#define PLANS_REMEDY "'rankrun plan' with the same options shows more"

struct dry_launch {
    const struct run_spec *spec;
    struct findings *findings;
    struct strv *engine_command;
    struct deep_check **deep;
};

static struct finding *note_refusal(const struct dry_launch *launch, const char *reason)
{
    const char *check = job_uses_ipus(launch->spec->job) ? "ipu" : "launch";
    return findings_add(launch->findings, (struct check_id){check, true, PLANS_REMEDY},
                        str_copy(reason));
}

static void note_failure(const struct dry_launch *launch, const struct exit_report *report)
{
    struct finding *finding = note_refusal(launch, report->text + report->reason_at);
    struct host_index index = host_index_make(&launch->spec->hosts);
    struct hosts named = {0};
    hostlist_parse(&named, report->unfit_hosts ? report->unfit_hosts : "", NULL,
                   &(struct error){0});
    for (size_t i = 0; i < named.count; i++)
        if (host_index_find(&index, named.items[i].name))
            strv_add(&finding->hosts, host_index_find(&index, named.items[i].name)->label);
    hosts_free(&named);
    host_index_free(&index);
}

static void note_plans(const struct dry_launch *launch, const struct plan_heading *plans,
                       size_t count)
{
    size_t ranks = 0;
    for (const struct plan_heading *own = plans; own < plans + count; own++) {
        for (size_t i = 0; i < own->plan->warnings.count; i++)
            findings_add(launch->findings, (struct check_id){"plan", false, PLANS_REMEDY},
                         str_copy(own->plan->warnings.items[i]));
        ranks += own->plan->world_size;
    }
    if (launch->deep)
        *launch->deep = deep_check_create(launch->spec->parts, plans->plan);
    strv_add_all(launch->engine_command, &plans->command);
    strv_printf(&launch->findings->facts, "launch\t%zu rank%s %s %s", ranks, text_plural(ranks),
                launch->spec->choice.launcher ? "launched and wired through" : "planned for",
                plans->engine);
}

static void on_event(void *context, const struct run_event *event)
{
    if (event->kind == EVENT_PLANNED)
        note_plans(context, event->plans, event->plan_count);
    else if (event->kind == EVENT_FAILED)
        note_failure(context, event->report);
}

void dry_launch_perform(const struct run_spec *spec, struct findings *findings,
                        struct strv *engine_command, struct deep_check **deep)
{
    struct dry_launch launch = {spec, findings, engine_command, deep};
    struct subscriber subscriber = {.receive = on_event, .context = &launch};
    struct error err;
    events_subscribe(&subscriber);
    if (run_perform(spec,
                    (struct run_request){.goal = GOAL_DRY_LAUNCH,
                                         .is_part_of_command = true,
                                         .is_silent = true,
                                         .time_limit = spec->time_limit},
                    &err) < 0)
        note_refusal(&launch, err.text);
    events_unsubscribe(&subscriber);
}
