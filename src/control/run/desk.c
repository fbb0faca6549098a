#include "control/run/internal.h"

#include "base/text.h"
#include "record/standstill.h"

#include <signal.h>
#include <stdlib.h>

static json_t *describe_rank(const struct launch *launch, uint32_t rank,
                             const struct posture *posture)
{
    const struct plan *plan = launch_plan(launch);
    millis written = launch_last_output(launch, rank);
    bool is_seen = posture->bearing == BEARING_ALIVE || posture->bearing == BEARING_STOPPED;
    return json_pack("{s:i, s:s*, s:o, s:s, s:o, s:o, s:o, s:o*, s:o*}", "rank", rank, "role",
                     plan->input.job->role, "host", json_text(plan_host_of(plan, rank)), "state",
                     postures_name_state(posture), "cpu_percent",
                     is_seen ? json_integer(posture->view.cpu_percent) : json_null(), "memory_mb",
                     is_seen ? json_integer(posture->view.memory_mb) : json_null(), "silent_ms",
                     written ? json_integer(clock_now() - written) : json_null(), "stack",
                     posture->frames.count ? json_texts(&posture->frames) : NULL, "no_stack",
                     posture->view.lack ? json_text(posture->view.lack) : NULL);
}

static void add_stacks(struct buffer *out, const struct plan *plan, const struct posture *postures)
{
    size_t odd = plan->world_size > 1 ? postures_find_suspect(postures, plan->world_size) : NOBODY;
    if (plan->input.job->role)
        buffer_printf(out, "\nrole %s:", plan->input.job->role);
    standstill_add_stacks(out, postures, plan->world_size);
    if (odd != NOBODY)
        buffer_printf(out, "\nIf the job is hung, the suspect is rank %zu on %s.", odd,
                      plan_host_of(plan, (uint32_t)odd));
}

static bool is_running(const struct run *run)
{
    return run->ranks_started && !supervisor_is_done(run->supervisor) &&
           supervisor_state(run->supervisor)->trouble.kind == TROUBLE_NONE;
}

static const char *name_phase(const struct run *run)
{
    if (supervisor_is_done(run->supervisor))
        return "between attempts";
    if (supervisor_state(run->supervisor)->trouble.kind != TROUBLE_NONE)
        return "stopping";
    return run->ranks_started ? "running" : "starting";
}

static char *compose_answer(const struct run *run)
{
    json_t *ranks = json_array();
    struct buffer stacks = {0};
    for (size_t i = 0; i < run->launch_count && is_running(run); i++) {
        const struct posture *postures = launch_postures(run->launches[i]);
        const struct plan *plan = launch_plan(run->launches[i]);
        for (uint32_t rank = 0; postures && rank < plan->world_size; rank++)
            json_array_append_new(ranks, describe_rank(run->launches[i], rank, &postures[rank]));
        if (postures && run->census.request.depth != INSPECT_VITALS)
            add_stacks(&stacks, plan, postures);
    }
    struct buffer text = {0};
    json_append(&text, json_pack("{s:s, s:o, s:o}", "phase", name_phase(run), "ranks", ranks,
                                 "stacks", json_text(buffer_text(&stacks))));
    buffer_free(&stacks);
    return buffer_take(&text);
}

void desk_answer_letters(struct run *run)
{
    struct strv *letters = &run->census.letters;
    char *answer = letters->count ? compose_answer(run) : NULL;
    for (size_t i = 0; i < letters->count; i++)
        mailbox_answer(&run->mailbox, letters->items[i], answer);
    free(answer);
    strv_free(letters);
}

static void on_letter(void *context, const char *letter)
{
    struct run *run = context;
    bool wants_stacks = text_starts_with(letter, ASK_STACKS);
    if (wants_stacks || text_starts_with(letter, ASK_RANKS)) {
        strv_add(&run->census.letters, letter);
        watch_take_census(run, wants_stacks ? INSPECT_STACKS : INSPECT_VITALS);
        return;
    }
    mailbox_answer(&run->mailbox, letter, "{}");
    if (text_starts_with(letter, ASK_STOP)) {
        console_say(run->console, TONE_NEWS, "'rankrun stop' asks for the job to end");
        run_report(run, &(struct run_event){.kind = EVENT_SIGNAL, .index = SIGTERM});
    }
}

void desk_open(struct run *run)
{
    run->mailbox = (struct mailbox){.received = on_letter, .context = run};
    if (run->directory.path)
        mailbox_open(&run->mailbox, run->loop, run->directory.path);
}
