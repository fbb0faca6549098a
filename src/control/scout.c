#include "control/scout.h"

#include "base/file.h"
#include "base/hostname.h"

#include <stdlib.h>
#include <unistd.h>

void scout_adopt(struct scout *scout, struct strv *env)
{
    if (scout->has_reported)
        return;
    scout->has_reported = true;
    scout->env = *env;
    *env = (struct strv){0};
    scout->found(scout->context);
}

/* The hosts may well have what this machine lacks. */
static void fall_back(struct scout *scout, const char *problem)
{
    struct strv env = {0};
    if (!scout->has_reported) {
        scout->problem = str_copy(problem);
        strv_add_array(&env, environ);
    }
    scout_adopt(scout, &env);
}

static void on_linked(void *context, size_t agent, bool can_be_cut)
{
    const struct scout *scout = context;
    const struct briefing *job = scout->briefing;
    bool can_enter = *job->directory == '~' || path_exists(job->directory);
    struct briefing briefing = {
        .caller_home = job->caller_home,
        .directory = can_enter ? job->directory : "/",
        .setup = job->setup,
        .venv = job->venv,
        .unset = job->unset,
        .env = job->env,
        .prepend = job->prepend,
        .reports_env = true,
        .lost_timeout = job->lost_timeout,
        .link_can_be_cut = can_be_cut,
    };
    fleet_send(scout->fleet, agent, &(struct message){.type = MSG_BRIEFING, .briefing = briefing});
}

/* It stays until the run ends, as does whatever its setup has started. */
static void on_message(void *context, size_t agent, struct message *message)
{
    (void)agent;
    if (message->type == MSG_READY)
        scout_adopt(context, &message->ready.env);
    else if (message->type == MSG_REFUSED)
        fall_back(context, message->refusal.reason);
}

static void on_lost(void *context, size_t agent, const char *reason)
{
    (void)agent;
    fall_back(context, reason);
}

void scout_start(struct scout *scout, struct engine_request request, struct console *console,
                 const struct briefing *briefing)
{
    scout->here.items = mem_array(1, sizeof *scout->here.items);
    scout->here.items[scout->here.count++].label = str_copy(hostname_own());
    scout->briefing = briefing;
    request.hosts = &scout->here;
    scout->fleet = fleet_create(&engine_local, request, console,
                                (struct fleet_handlers){on_linked, on_message, on_lost, scout});
    struct error err;
    if (fleet_start(scout->fleet, &err) < 0)
        fall_back(scout, err.text);
    fleet_flush(scout->fleet);
}

void scout_child_ended(struct scout *scout, pid_t pid, int wait_status)
{
    if (scout->fleet)
        fleet_child_ended(scout->fleet, pid, wait_status);
}

void scout_dismiss(struct scout *scout)
{
    if (scout->fleet)
        fleet_dismiss(scout->fleet, 0);
}

bool scout_has_finished(const struct scout *scout)
{
    return !scout->fleet || fleet_has_finished(scout->fleet);
}

void scout_free(struct scout *scout)
{
    fleet_destroy(scout->fleet);
    hosts_free(&scout->here);
    strv_free(&scout->env);
    free(scout->problem);
}
