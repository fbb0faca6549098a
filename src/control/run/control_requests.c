/* Answers ps, top, attach and stop, which ask through files in the run directory. */
#include "control/run/internal.h"

#include "base/text.h"
#include "output/events.h"
#include "output/hang_report.h"

#include <signal.h>
#include <stdlib.h>

static json_t *describe_rank(const struct launch *launch, uint32_t rank,
                             const struct rank_snapshot *snapshot)
{
    const struct plan *plan = launch_plan(launch);
    millis written = launch_last_output(launch, rank);
    bool is_seen = snapshot->liveness == LIVENESS_ALIVE || snapshot->liveness == LIVENESS_STOPPED;
    return json_pack("{s:i, s:s*, s:o, s:s, s:o, s:o, s:o, s:o*, s:o*}", "rank", rank, "role",
                     plan->input.job->role, "host", json_text(plan_host_of(plan, rank)), "state",
                     rank_snapshots_name_state(snapshot), "cpu_percent",
                     is_seen ? json_integer(snapshot->view.cpu_percent) : json_null(), "memory_mb",
                     is_seen ? json_integer(snapshot->view.memory_mb) : json_null(), "silent_ms",
                     written ? json_integer(clock_now() - written) : json_null(), "stack",
                     snapshot->view.frames.count ? json_texts(&snapshot->view.frames) : NULL,
                     "no_stack", snapshot->view.lack ? json_text(snapshot->view.lack) : NULL);
}

static void add_stacks(struct buffer *out, const struct launch *launch)
{
    const struct plan *plan = launch_plan(launch);
    const struct rank_snapshot *snapshots = launch_rank_snapshots(launch);
    size_t odd = plan->world_size > 1 ? launch_stall(launch)->rank : NOBODY;
    if (plan->input.job->role)
        buffer_printf(out, "\nrole %s:", plan->input.job->role);
    hang_report_add_stacks(out, snapshots, plan->world_size);
    if (odd != NOBODY)
        buffer_printf(out, "\nIf the job is hung, the suspect is rank %zu on %s.", odd,
                      plan_host_of(plan, (uint32_t)odd));
}

static char *compose_answer(struct run *run)
{
    json_t *ranks = json_array();
    struct buffer stacks = {0};
    for (size_t i = 0; i < run->launch_count && run_is_running(run); i++) {
        const struct rank_snapshot *snapshots = launch_rank_snapshots(run->launches[i]);
        const struct plan *plan = launch_plan(run->launches[i]);
        for (uint32_t rank = 0; snapshots && rank < plan->world_size; rank++)
            json_array_append_new(ranks, describe_rank(run->launches[i], rank, &snapshots[rank]));
        if (snapshots && run->supervisor.hang_detector.inspection.depth != INSPECT_USAGE)
            add_stacks(&stacks, run->launches[i]);
    }
    struct buffer text = {0};
    json_t *answer = run_describe_state(run, true);
    json_object_set_new(answer, "ranks", ranks);
    json_object_set_new(answer, "stacks", json_text(buffer_text(&stacks)));
    json_append(&text, answer);
    buffer_free(&stacks);
    return buffer_take(&text);
}

void control_requests_answer(struct run *run)
{
    struct strv *requests = &run->ps_requests;
    char *answer = requests->count ? compose_answer(run) : NULL;
    for (size_t i = 0; i < requests->count; i++)
        control_files_answer(&run->control_files, requests->items[i], answer);
    free(answer);
    strv_free(requests);
}

static json_t *answer_top(struct run *run)
{
    json_t *answer = run_describe_state(run, false);
    const struct curve *curve = run->shared.watch->curve;
    json_object_set_new(answer, "curve", curve ? curve_to_json(curve) : json_null());
    run_add_top_rows(run, answer);
    return answer;
}

static json_t *answer_attach(const struct run *run, const char *body)
{
    struct breakpoints *breakpoints = run->shared.breakpoints;
    json_t *question = json_loads(body, 0, NULL);
    uint32_t rank = json_is_integer(json_object_get(question, "rank"))
                        ? (uint32_t)json_integer_at(question, "rank")
                        : NO_RANK;
    const char *line = json_text_at(question, "line");
    struct breakpoint *found = breakpoints_find(breakpoints, json_text_at(question, "role"), rank);
    /* Without a line, attach leaves at the prompt. attach reads the debugger's last answer from the
     * log, so the prompt is withheld until the log is written. */
    bool is_prompting =
        found && found->is_prompting && (*line || sink_is_empty(log_store_sink(run->shared.logs)));
    if (is_prompting && *line)
        breakpoints_send_line(found, (struct bytes){line, strlen(line)});
    json_decref(question);
    return json_pack("{s:b, s:b}", "is_stopped", found != NULL, "is_prompting", is_prompting);
}

static void on_control_request(void *context, const char *request, const char *body)
{
    struct run *run = context;
    bool wants_stacks = text_starts_with(request, ASK_STACKS);
    if (wants_stacks || text_starts_with(request, ASK_RANKS)) {
        strv_add(&run->ps_requests, request);
        run_tell(run, (struct input){.kind = INPUT_RANKS_ASKED,
                                     .index = wants_stacks ? INSPECT_STACKS : INSPECT_USAGE});
        return;
    }
    struct buffer answer = {0};
    if (text_starts_with(request, ASK_TOP))
        json_append(&answer, answer_top(run));
    else
        json_append(&answer, text_starts_with(request, ASK_DEBUGGER) ? answer_attach(run, body)
                                                                     : json_object());
    control_files_answer(&run->control_files, request, buffer_text(&answer));
    buffer_free(&answer);
    if (text_starts_with(request, ASK_STOP)) {
        note(LEVEL_NEWS, "'rankrun stop' asks for the job to end");
        run_tell(run, (struct input){.kind = INPUT_SIGNAL, .index = SIGTERM, .is_request = true});
    }
}

void control_requests_open(struct run *run)
{
    run->control_files = (struct control_files){.received = on_control_request, .context = run};
    if (run->directory.path)
        control_files_open(&run->control_files, run->directory.path);
}
