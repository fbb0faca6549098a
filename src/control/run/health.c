/* Describes a running job's health, for ps and top. */
#include "control/run/internal.h"

#include "base/text.h"
#include "control/launch/sampling.h"

#include <stdlib.h>

enum { MOST_MEMORY_WARNINGS = 4 };

bool run_is_running(const struct run *run)
{
    const struct supervisor *supervisor = &run->supervisor;
    return supervisor->phase == RUN_ATTEMPTING && supervisor->has_ranks &&
           supervisor_attempt(supervisor)->failure.kind == FAILURE_NONE;
}

static const char *name_phase(const struct supervisor *supervisor)
{
    if (supervisor->phase == RUN_CHECKING_HOSTS || supervisor->phase == RUN_AWAITING_HOSTS)
        return supervisor->phase == RUN_CHECKING_HOSTS ? "checking its hosts" : "waiting for hosts";
    if (supervisor->phase != RUN_ATTEMPTING)
        return "between attempts";
    if (supervisor_attempt(supervisor)->failure.kind != FAILURE_NONE)
        return "stopping";
    return supervisor->has_ranks ? "running" : "starting";
}

/* Takes over the message. */
static json_t *describe_finding(const struct plan *plan, uint32_t rank, char *message)
{
    json_t *object =
        json_pack("{s:o, s:s*, s:o*, s:o}", "rank",
                  rank == NO_RANK ? json_null() : json_integer(rank), "role", plan->input.job->role,
                  "host", rank == NO_RANK ? NULL : json_text(plan_host_of(plan, rank)), "message",
                  json_text(message));
    free(message);
    return object;
}

static void add_warning(json_t *warnings, const char *event, json_t *finding)
{
    json_object_set_new(finding, "event", json_string(event));
    json_array_append_new(warnings, finding);
}

static void add_findings(const struct launch *launch, json_t *stragglers, json_t *warnings)
{
    const struct sampling *sampling = launch_sampling(launch);
    const struct plan *plan = launch_plan(launch);
    if (!sampling)
        return;
    for (size_t i = 0; i < sampling->stragglers.named_count; i++) {
        const struct named_straggler *named = &sampling->stragglers.named[i];
        json_t *finding = describe_finding(plan, named->rank,
                                           straggler_watch_describe(&sampling->stragglers, named));
        json_object_set_new(
            finding, "lag_ms",
            run_record_lag(rank_lag_seconds(&sampling->stragglers.lags[named->rank]) * SECOND));
        json_array_append_new(stragglers, finding);
    }
    const struct bad_loss *bad_loss = launch_bad_loss(launch);
    if (bad_loss->message)
        add_warning(warnings, "nan",
                    describe_finding(plan, bad_loss->rank, str_copy(bad_loss->message)));
    for (size_t agent = 0, count = 0; agent < plan->hosts_used && count < MOST_MEMORY_WARNINGS;
         agent++) {
        if (!(sampling->hosts[agent].growth.bytes_per_second > 0))
            continue;
        count++;
        add_warning(warnings, "memory",
                    describe_finding(plan, sampling->hosts[agent].growth.rank,
                                     sampling_describe_growth(sampling, agent)));
    }
}

char *run_describe_breakpoint(const struct run *run, const struct breakpoint *breakpoint)
{
    size_t others = run->shared.breakpoints->count - 1;
    struct buffer text = {0};
    buffer_printf(&text, "rank %u on %s is at a breakpoint%s%s", breakpoint->rank,
                  plan_host_of(breakpoint->plan, breakpoint->rank),
                  *breakpoint->place ? ", at " : "", breakpoint->place);
    if (others)
        buffer_printf(&text, ", and %zu more rank%s too", others, text_plural(others));
    if (run->directory.path && !launch_reads_terminal(run->launches[0]))
        buffer_printf(&text, "; debug it with 'rankrun attach %s --rank %u'",
                      run->spec->job->run_id, breakpoint->rank);
    return buffer_take(&text);
}

/* An inspection that is still open has nothing to show, so top gets what the last one has found. */
void run_note_stall(struct run *run)
{
    const struct launch *launch = run->launches[run_find_stalled_launch(run)];
    const struct stall *stall = launch_stall(launch);
    json_decref(run->stall_finding);
    run->stall_finding = describe_finding(launch_plan(launch),
                                          stall->rank == NOBODY ? NO_RANK : (uint32_t)stall->rank,
                                          stall_describe(stall, launch_rank_snapshots(launch)));
}

static enum health find_health(const struct run *run)
{
    if (!run_is_running(run) || run->shared.breakpoints->count)
        return HEALTH_UNKNOWN;
    return hang_detector_health(&run->supervisor.hang_detector, run_moment(run));
}

static json_t *describe_health(struct run *run, bool is_inspected)
{
    static const char *const states[] = {[HEALTH_UNKNOWN] = "unknown",
                                         [HEALTH_PROGRESSING] = "progressing",
                                         [HEALTH_STALLED] = "stalled"};
    enum health health = find_health(run);
    json_t *stragglers = json_array();
    json_t *warnings = json_array();
    const struct breakpoints *breakpoints = run->shared.breakpoints;
    if (run_is_running(run) && breakpoints->count)
        add_warning(warnings, "breakpoint",
                    describe_finding(breakpoints->items->plan, breakpoints->items->rank,
                                     run_describe_breakpoint(run, breakpoints->items)));
    for (size_t i = 0; i < run->launch_count && run_is_running(run); i++)
        add_findings(run->launches[i], stragglers, warnings);
    json_t *object = json_pack("{s:s, s:n, s:o, s:o}", "state", states[health], "suspect",
                               "stragglers", stragglers, "warnings", warnings);
    if (health == HEALTH_STALLED && is_inspected)
        run_note_stall(run);
    if (health == HEALTH_STALLED && run->stall_finding) {
        json_object_set(object, "message", json_object_get(run->stall_finding, "message"));
        if (json_is_integer(json_object_get(run->stall_finding, "rank")))
            json_object_set(object, "suspect", run->stall_finding);
    }
    return object;
}

json_t *run_describe_state(struct run *run, bool is_inspected)
{
    json_t *object = json_pack("{s:s, s:o}", "phase", name_phase(&run->supervisor), "health",
                               describe_health(run, is_inspected));
    run_watch_describe(run->shared.watch, object);
    return object;
}
