/* What the agents and the Python hook see of running ranks. */
#include "control/launch/internal.h"

#include "control/launch/sampling.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

void launch_publish(const struct launch *launch, uint32_t rank, struct run_event event)
{
    event.launch = launch->request.index;
    event.suspect = rank == NO_RANK ? NOBODY : rank;
    event.host = rank == NO_RANK ? event.host : plan_host_of(launch->plan, rank);
    launch->request.run->publish(launch->request.run->context, event);
}

void launch_note_memory(const struct launch *launch, uint32_t rank, uint32_t megabytes)
{
    run_watch_note_memory(launch->request.run->watch, megabytes, rank, launch->job->role,
                          plan_host_of(launch->plan, rank));
}

static void note_bad_loss(struct launch *launch, const struct rank_progress *metrics)
{
    const struct progress *progress = &metrics->progress;
    struct buffer text = {0};
    buffer_printf(&text, "the loss of rank %u on %s is %s", metrics->rank,
                  plan_host_of(launch->plan, metrics->rank),
                  isnan(progress->loss) ? "NaN" : "infinite");
    if (progress->has_step)
        buffer_printf(&text, " at step %" PRIu64, progress->step);
    launch->bad_loss = (struct bad_loss){metrics->rank, buffer_take(&text), false};
}

/* One rank's NaN reaches all the others with the next gradients, so only the first is news. A loss
 * that has recovered may turn NaN again. */
static void follow_loss(struct launch *launch, const struct rank_progress *metrics)
{
    struct bad_loss *bad_loss = &launch->bad_loss;
    if (!progress_has_bad_loss(&metrics->progress)) {
        if (bad_loss->rank == metrics->rank)
            str_replace(&bad_loss->message, NULL);
        return;
    }
    if (!bad_loss->message)
        note_bad_loss(launch, metrics);
    bool is_recent =
        launch->bad_loss_announced && clock_now() - launch->bad_loss_announced < MINUTE;
    if (bad_loss->was_announced || is_recent ||
        !run_watch_may_warn(launch->request.run->watch, WARNING_OF_LOSS))
        return;
    bad_loss->was_announced = true;
    launch->bad_loss_announced = clock_now();
    launch_publish(launch, bad_loss->rank,
                   (struct run_event){.kind = EVENT_NAN, .message = bad_loss->message});
}

static void on_metrics(struct launch *launch, const struct rank_progress *metrics)
{
    const struct progress *progress = &metrics->progress;
    run_watch_note_metrics(
        launch->request.run->watch,
        &(struct rank_progress){launch->plan->ranks_before + metrics->rank, *progress});
    follow_loss(launch, metrics);
}

static void on_matched(struct launch *launch, const struct matched *matched)
{
    if (launch->matched_line || matched->pattern >= launch->job->fail_on.count)
        return;
    launch->matched_line = str_copy(matched->line);
    launch->matched_pattern = launch->job->fail_on.items[matched->pattern];
    launch_tell(launch, (struct input){.kind = INPUT_LINE_MATCHED, .index = matched->rank});
}

static void on_work(const struct launch *launch, millis *latest)
{
    *latest = clock_now();
    time_account_note_work(&launch->request.run->watch->account, *latest);
}

static void observe_rank(struct launch *launch, size_t agent, struct message *message)
{
    if (message->type == MSG_METRICS && launch_runs_rank(launch, agent, message->metrics.rank))
        on_metrics(launch, &message->metrics);
    else if (message->type == MSG_MATCHED && launch_runs_rank(launch, agent, message->matched.rank))
        on_matched(launch, &message->matched);
    else if (message->type == MSG_SAMPLED && launch->sampling)
        sampling_note_sample(launch->sampling, agent, &message->sampled);
    else if (message->type == MSG_ARRIVALS &&
             launch_runs_rank(launch, agent, message->arrivals_answer.arrivals.rank))
        straggler_watch_note_answer(&launch->sampling->stragglers, agent,
                                    &launch->sampling->hosts[agent].clock,
                                    &message->arrivals_answer);
    else if (message->type == MSG_DEBUGGER &&
             launch_runs_rank(launch, agent, message->debugger.rank))
        breakpoints_note(launch->request.run->breakpoints,
                         (struct breakpoint){.agents = launch->agents,
                                             .plan = launch->plan,
                                             .launch = launch->request.index,
                                             .rank = message->debugger.rank},
                         &message->debugger);
}

void launch_observe(struct launch *launch, size_t agent, struct message *message)
{
    if (message->type == MSG_INNER_WORLD) {
        launch_note_inner_world(launch, agent, &message->inner_world);
    } else if (message->type == MSG_WORLD_OF_ONE) {
        launch_note_world_of_one(launch, &message->world_of_one);
    } else if (message->type == MSG_PROGRESS) {
        on_work(launch, &launch->last_file_change);
    } else if (message->type == MSG_COLLECTIVES_ADVANCED) {
        on_work(launch, &launch->last_collective);
        launch_tell(launch, (struct input){.kind = INPUT_COLLECTIVES_ADVANCED});
    } else if (message->type == MSG_RAISED) {
        launch_tell(launch, (struct input){.kind = INPUT_RANK_RAISED, .index = message->raised});
    } else if (message->type == MSG_INSPECTED) {
        launch_note_inspected(launch, agent, &message->inspected);
    } else {
        observe_rank(launch, agent, message);
    }
}

const struct sampling *launch_sampling(const struct launch *launch)
{
    return launch->sampling;
}

const struct bad_loss *launch_bad_loss(const struct launch *launch)
{
    return &launch->bad_loss;
}
