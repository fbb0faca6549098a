/* What a run does about its hosts outside an attempt: it rechecks the absent ones, and checks all
 * deeply after a failure that nothing explains. */
#include "base/json.h"
#include "control/deep_check.h"
#include "control/host_health.h"
#include "control/run/internal.h"
#include "job/grouping.h"
#include "output/events.h"

#include <stdlib.h>

/* An agent prepares the host as for an attempt, health gate and all, and leaves again. */
struct recheck {
    size_t role;
    size_t member;
    struct host host;
    struct hosts hosts;
    char *lock;
    struct remote_exec remote;
    LIST_ENTRY(recheck) others;
};

void host_checks_recheck(struct run *run, size_t role, size_t member)
{
    const struct run_spec *spec = &run->spec->parts[role];
    struct recheck *recheck = mem_array(1, sizeof *recheck);
    *recheck =
        (struct recheck){.role = role,
                         .member = member,
                         .host = *run->supervisor.membership.roles[role].members[member].host,
                         .hosts = {&recheck->host, 1, 0, {0}}};
    struct remote_exec_setting setting = remote_exec_setting_of(spec, true);
    remote_exec_add_health_gate(&setting, spec);
    setting.hosts = &recheck->hosts;
    setting.first_health = run->shared.first_health;
    setting.config.attempt_lock = recheck->lock = run_spec_name_attempt_lock(spec, &recheck->host);
    LIST_INSERT_HEAD(&run->host_checks.rechecks, recheck, others);
    remote_exec_begin(&recheck->remote, run->shared.pool, setting);
}

static void destroy_recheck(struct recheck *recheck)
{
    LIST_REMOVE(recheck, others);
    remote_exec_release(&recheck->remote);
    free(recheck->lock);
    free(recheck);
}

/* Returns why the host is still unfit, or NULL. The caller frees it. */
static char *judge_recheck(const struct run *run, const struct recheck *recheck)
{
    const struct exec_target *target = recheck->remote.targets;
    const struct membership_role *role = &run->supervisor.membership.roles[recheck->role];
    if (target->problem || !target->facts.program)
        return str_copy(target->problem ? target->problem : "its agent was stopped");
    return host_health_judge(run->shared.first_health,
                             (struct health_question){recheck->remote.setting.job, &recheck->host,
                                                      &target->facts, role->place_count, 0});
}

/* A joined host may have the name of the one before, and yet be another machine. */
static void conclude_recheck(struct run *run, const struct recheck *recheck)
{
    char *problem = judge_recheck(run, recheck);
    if (problem) {
        note(LEVEL_DETAIL, "%s is still unfit: %s", recheck->host.label, problem);
        json_object_set_new(run->host_checks.problems, recheck->host.label, json_text(problem));
    }
    run_tell(run, (struct input){.kind = INPUT_HOST_RECHECKED,
                                 .launch = recheck->role,
                                 .index = recheck->member,
                                 .is_fit = !problem,
                                 .may_be_other_host = job_is_joined(run->spec->job)});
    free(problem);
}

void host_checks_report_absent(struct run *run)
{
    const struct membership *membership = &run->supervisor.membership;
    struct hosts absent = {0};
    struct strv problems = {0};
    for (const struct membership_role *role = membership->roles;
         role < membership->roles + membership->count; role++) {
        for (size_t i = 0; i < role->member_count; i++) {
            const struct host *host = role->members[i].host;
            const char *problem = json_text_at(run->host_checks.problems, host->label);
            if (!role->members[i].is_absent || !*problem)
                continue;
            absent.items = mem_grow(absent.items, absent.count, sizeof *host);
            absent.items[absent.count++] = *host;
            strv_add(&problems, problem);
        }
    }
    exit_report_free(&run->report);
    exit_report_create_absent(&run->report, run->spec->job, &absent,
                              (const char *const *)problems.items);
    strv_free(&problems);
    free(absent.items);
}

void host_checks_prepare_deep(struct run *run, size_t role)
{
    deep_check_destroy(run->host_checks.deep);
    run->host_checks.deep =
        deep_check_create(&run->spec->parts[role], launch_plan(run->launches[role]));
}

void host_checks_begin_deep(struct run *run)
{
    note(LEVEL_NEWS,
         "nothing explains that failure, so the hosts are checked first, as by 'rankrun "
         "check --deep'");
    run->host_checks.is_deep_running = true;
    deep_check_begin(run->host_checks.deep, run->shared.pool);
}

static void tell_of_obstacles(const struct deep_check *check)
{
    struct buffer lines = {0};
    const char **obstacles = deep_check_obstacles(check);
    host_groups_add_lines(&lines, deep_check_hosts(check), obstacles);
    if (lines.length)
        note(LEVEL_NEWS, "these hosts could not be checked:%s", buffer_text(&lines));
    free(obstacles);
    buffer_free(&lines);
}

static void conclude_deep(struct run *run)
{
    const struct deep_check *check = run->host_checks.deep;
    struct pair_verdicts verdicts = deep_check_judge(check);
    bool is_any_named = false;
    for (size_t i = 0; i < verdicts.count; i++) {
        const char *label = deep_check_hosts(check)->items[i].label;
        if (verdicts.hosts[i].kind == HOST_SOUND)
            continue;
        is_any_named = true;
        note(LEVEL_WARNING, "%s: %s", label, verdicts.hosts[i].evidence);
        run_publish(run, (struct run_event){.kind = EVENT_BAD_HOST,
                                            .host = label,
                                            .fault = FAULT_DEEP_CHECK,
                                            .message = verdicts.hosts[i].evidence});
        run_tell(run, (struct input){.kind = INPUT_HOST_FAULTY,
                                     .host = label,
                                     .is_only_slow = verdicts.hosts[i].kind == HOST_SLOW});
    }
    tell_of_obstacles(check);
    if (verdicts.common_error)
        note(LEVEL_WARNING, "the check has failed, though by no one host's fault: %s",
             verdicts.common_error);
    else if (!is_any_named && verdicts.usual_product_rate > 0)
        note(LEVEL_NEWS, "the check has found no slow or broken host");
    pair_verdicts_free(&verdicts);
}

void host_checks_advance(struct run *run)
{
    struct host_checks *checks = &run->host_checks;
    for (struct recheck *recheck = LIST_FIRST(&checks->rechecks), *next; recheck; recheck = next) {
        next = LIST_NEXT(recheck, others);
        bool has_answer = recheck->remote.busy_count == 0 || recheck->remote.is_closing;
        if (!(has_answer || checks->are_ended) || !remote_exec_advance_dismissal(&recheck->remote))
            continue;
        if (!checks->are_ended)
            conclude_recheck(run, recheck);
        destroy_recheck(recheck);
    }
    if (checks->is_deep_running && checks->are_ended)
        deep_check_cancel(checks->deep);
    if (checks->is_deep_running && deep_check_advance(checks->deep)) {
        if (!checks->are_ended)
            conclude_deep(run);
        deep_check_destroy(checks->deep);
        checks->deep = NULL;
        checks->is_deep_running = false;
    }
}

bool host_checks_are_clear(const struct host_checks *checks)
{
    return !checks->are_ended || (LIST_EMPTY(&checks->rechecks) && !checks->is_deep_running);
}

void host_checks_free(struct host_checks *checks)
{
    for (struct recheck *recheck = LIST_FIRST(&checks->rechecks), *next; recheck; recheck = next) {
        next = LIST_NEXT(recheck, others);
        destroy_recheck(recheck);
    }
    deep_check_destroy(checks->deep);
    json_decref(checks->problems);
}
