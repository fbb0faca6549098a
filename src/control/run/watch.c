#include "control/run/internal.h"

/* Each is a little more than an agent allows itself. */
#define VITALS_TIME (2 * SECOND)
#define STACKS_TIME (10 * SECOND)

static const struct launch_state *state_of(const struct run *run, size_t launch)
{
    return &supervisor_state(run->supervisor)->launches[launch];
}

static millis last_active(const struct run *run)
{
    millis latest = run->excused;
    for (size_t i = 0; i < run->launch_count; i++) {
        millis own = launch_last_active(run->launches[i]);
        latest = own > latest ? own : latest;
    }
    return latest;
}

/* A further inspection thaws the ranks, and nobody awaits its answer. */
static void acquit(struct run *run, const char *reason)
{
    console_say(run->console, TONE_NEWS, "the job goes on, as %s", reason);
    run_broadcast(run, (struct message){.type = MSG_INSPECT, .inspect = {0, INSPECT_VITALS}});
    run->excused = clock_now();
    watch_ranks_started(run);
}

void watch_close_census(struct run *run)
{
    struct census *census = &run->census;
    if (!census->is_under_way)
        return;
    size_t frozen = 0;
    bool is_complete = true;
    census->is_under_way = false;
    event_del(census->timer);
    for (size_t i = 0; i < run->launch_count; i++)
        is_complete =
            launch_close_inspection(run->launches[i], state_of(run, i), &frozen) && is_complete;
    desk_answer_letters(run);
    if (census->request.depth != INSPECT_HANG || supervisor_is_done(run->supervisor) ||
        supervisor_state(run->supervisor)->trouble.kind != TROUBLE_NONE)
        return;
    /* Output may have been on its way, behind an outage or while we were stopped. */
    if (last_active(run) >= census->began) {
        acquit(run, "it has shown progress after all");
    } else if (!is_complete) {
        acquit(run, "a host does not answer, and has until --lost-timeout to do so");
    } else {
        run_broadcast(run, (struct message){.type = MSG_ABORT});
        run_report(run, &(struct run_event){.kind = EVENT_HANG, .index = frozen});
    }
}

void watch_on_inspected(void *context)
{
    struct run *run = context;
    for (size_t i = 0; i < run->launch_count; i++)
        if (!launch_is_inspected(run->launches[i]))
            return;
    watch_close_census(run);
}

static void on_census_overdue(EVENT_ARGS)
{
    watch_close_census(context);
}

void watch_take_census(struct run *run, enum inspection_depth depth)
{
    struct census *census = &run->census;
    if (census->is_under_way && census->request.depth >= depth)
        return;
    /* What a hang's census has found is still needed for the verdict. */
    if (supervisor_state(run->supervisor)->trouble.kind != TROUBLE_NONE) {
        desk_answer_letters(run);
        return;
    }
    census->request = (struct inspect){census->request.id + 1, depth};
    census->is_under_way = true;
    census->began = clock_now();
    for (size_t i = 0; i < run->launch_count; i++)
        launch_inspect(run->launches[i], census->request, state_of(run, i));
    timer_start(census->timer, depth == INSPECT_VITALS ? VITALS_TIME : STACKS_TIME);
    watch_on_inspected(run);
}

static void on_hang_due(EVENT_ARGS)
{
    struct run *run = context;
    const struct job *job = run->mission->job;
    bool is_running = false;
    for (size_t i = 0; i < run->launch_count; i++)
        is_running = is_running || state_of(run, i)->phase == PHASE_RUNNING;
    /* A change to the progress file is heard of only at the next look. */
    millis left = last_active(run) + job->hang_timeout + job_progress_interval(job) - clock_now();
    if (!is_running)
        return;
    if (left > 0) {
        timer_start(run->hang_timer, left);
        return;
    }
    console_say(run->console, TONE_NEWS,
                "no sign of progress for %s (--hang-timeout); looking where the ranks are",
                duration_format(job->hang_timeout).text);
    watch_take_census(run, INSPECT_HANG);
}

void watch_ranks_started(struct run *run)
{
    if (run->mission->job->hang_timeout)
        timer_start(run->hang_timer, run->mission->job->hang_timeout);
}

/* Of several roles, the first in which a rank stands out. */
void watch_name_suspect(const struct run *run, struct outcome *outcome)
{
    outcome->is_guess = true;
    for (size_t i = 0; i < run->launch_count && outcome->rank == NOBODY; i++) {
        const struct posture *postures = launch_postures(run->launches[i]);
        const struct launch_state *state = state_of(run, i);
        size_t suspect = postures ? postures_find_suspect(postures, state->rank_count) : NOBODY;
        if (suspect == NOBODY || (state->rank_count == 1 && postures->bearing == BEARING_ENDED))
            continue;
        outcome->launch = i;
        outcome->rank = suspect;
        outcome->agent = state->ranks[suspect].agent;
    }
}

void watch_begin(struct run *run)
{
    run->hang_timer = loop_timer(run->loop, on_hang_due, run);
    run->census.timer = loop_timer(run->loop, on_census_overdue, run);
}

void watch_end(struct run *run)
{
    event_release(&run->hang_timer);
    event_release(&run->census.timer);
    strv_free(&run->census.letters);
}
