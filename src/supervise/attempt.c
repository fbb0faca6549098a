#include "supervise/attempt.h"

#include "base/mem.h"
#include "job/bounds.h"
#include "supervise/blame.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#define CAUSE_WAIT SECOND
/* A scheduler signals a job's processes one after the other, and may come to rankrun's last. */
#define SCHEDULER_LAG SECOND

struct attempt {
    struct attempt_state state;
    millis start_timeout;
    millis grace;
    millis now;
    struct action_queue *actions;
};

struct attempt *attempt_create(millis start_timeout, millis grace, struct action_queue *actions)
{
    struct attempt *attempt = mem_array(1, sizeof *attempt);
    attempt->start_timeout = start_timeout;
    attempt->grace = grace;
    attempt->actions = actions;
    return attempt;
}

void attempt_destroy(struct attempt *attempt)
{
    if (!attempt)
        return;
    for (size_t i = 0; i < attempt->state.launch_count; i++) {
        free(attempt->state.launches[i].agents);
        free(attempt->state.launches[i].ranks);
    }
    free(attempt->state.launches);
    free(attempt);
}

void attempt_add_launch(struct attempt *attempt, size_t agent_count, struct start_after start_after,
                        millis now)
{
    struct attempt_state *state = &attempt->state;
    state->launches = mem_grow(state->launches, state->launch_count, sizeof *state->launches);
    state->launches[state->launch_count++] = (struct launch_state){
        .deadline = now + attempt->start_timeout,
        .start_after = start_after,
        .agents = mem_array(agent_count, sizeof(struct agent_state)),
        .agent_count = agent_count,
        .agents_awaited = agent_count,
    };
}

static size_t index_of(const struct attempt *attempt, const struct launch_state *launch)
{
    return (size_t)(launch - attempt->state.launches);
}

static void act(struct attempt *attempt, const struct launch_state *launch, struct action action)
{
    action.launch = index_of(attempt, launch);
    action_queue_add(attempt->actions, action);
}

static void enter(struct launch_state *launch, enum phase phase, millis deadline)
{
    bool nobody_left = phase == PHASE_STOPPING && launch->agents_gone == launch->agent_count;
    launch->phase = nobody_left ? PHASE_OVER : phase;
    launch->deadline = launch->phase == PHASE_OVER ? NEVER : deadline;
}

static void stop(struct attempt *attempt, struct launch_state *launch, int number)
{
    if (launch->phase >= PHASE_STOPPING)
        return;
    act(attempt, launch,
        (struct action){.kind = ACTION_STOP,
                        .signal = number,
                        .by_scheduler = attempt->state.failure.by_scheduler});
    enter(launch, PHASE_STOPPING, attempt->now + attempt->grace + CLEARING_TIME);
}

static void stop_all(struct attempt *attempt, int number)
{
    for (size_t i = 0; i < attempt->state.launch_count; i++)
        stop(attempt, &attempt->state.launches[i], number);
}

static void abandon(struct attempt *attempt, struct launch_state *launch)
{
    for (struct agent_state *agent = launch->agents; agent < launch->agents + launch->agent_count;
         agent++) {
        if (agent->is_gone)
            continue;
        agent->took_ranks_down = agent->took_ranks_down || agent->ranks_alive;
        agent->fell_silent = true;
        agent->gone_at = attempt->now;
    }
    act(attempt, launch, (struct action){.kind = ACTION_ABANDON});
    enter(launch, PHASE_OVER, NEVER);
}

static void note_failure(struct attempt *attempt, struct failure failure)
{
    if (attempt->state.failure.kind != FAILURE_NONE)
        return;
    attempt->state.failure = failure;
    attempt->state.failed_at = attempt->now;
}

static void fail_to_start(struct attempt *attempt, const struct launch_state *launch)
{
    note_failure(attempt, (struct failure){FAILURE_START, index_of(attempt, launch), 0, false});
    stop_all(attempt, SIGTERM);
}

/* The discovery waits for every agent even after one has refused, so that all faults show
 * at once. */
static void conclude_discovery(struct attempt *attempt, struct launch_state *launch)
{
    if (launch->phase != PHASE_DISCOVERING || launch->agents_awaited)
        return;
    for (size_t i = 0; i < launch->agent_count; i++) {
        if (launch->agents[i].readiness != AGENT_READY) {
            fail_to_start(attempt, launch);
            return;
        }
    }
    act(attempt, launch, (struct action){.kind = ACTION_PLAN});
    enter(launch, PHASE_PLANNING, launch->deadline);
}

static void note_readiness(struct attempt *attempt, struct launch_state *launch,
                           struct agent_state *agent, const struct input *input)
{
    if (launch->phase != PHASE_DISCOVERING || agent->readiness == AGENT_REFUSED)
        return;
    launch->agents_awaited -= agent->readiness == AGENT_STARTING;
    agent->readiness = input->kind == INPUT_AGENT_READY ? AGENT_READY : AGENT_REFUSED;
    agent->refusal_status = input->status;
    agent->is_remote = input->is_remote;
    conclude_discovery(attempt, launch);
}

static void on_agent_failing(struct attempt *attempt, struct launch_state *launch,
                             const struct input *input)
{
    struct agent_state *agent = &launch->agents[input->index];
    if (launch->phase == PHASE_DISCOVERING) {
        note_readiness(attempt, launch, agent, input);
    } else if (launch->phase <= PHASE_WAITING) {
        agent->readiness = AGENT_REFUSED;
        fail_to_start(attempt, launch);
    } else if (agent->ranks_alive) { /* a host whose ranks are done is no longer needed */
        agent->took_ranks_down = true;
        note_failure(attempt, (struct failure){FAILURE_AGENT, input->launch, input->index, false});
        stop_all(attempt, SIGTERM);
    }
}

static void on_agent_gone(struct attempt *attempt, struct launch_state *launch,
                          const struct input *input)
{
    struct agent_state *agent = &launch->agents[input->index];
    if (agent->is_gone)
        return;
    agent->is_gone = true;
    agent->fell_silent = input->fell_silent;
    agent->ranks_end_at_once = input->ranks_end_at_once;
    agent->gone_at = attempt->now;
    launch->agents_gone++;
    if (input->kind == INPUT_AGENT_LOST || launch->phase < PHASE_STOPPING)
        on_agent_failing(attempt, launch, input);
    enter(launch, launch->phase, launch->deadline);
}

static void on_planned(struct launch_state *launch, const struct input *input)
{
    if (launch->phase != PHASE_PLANNING)
        return;
    launch->has_launcher = input->has_launcher;
    for (size_t agent = 0; agent < launch->agent_count; agent++)
        launch->agents[agent].ranks_planned = input->ranks_per_agent[agent];
    enter(launch, PHASE_WAITING, NEVER);
}

static void start(struct attempt *attempt, struct launch_state *launch)
{
    for (size_t agent = 0; agent < launch->agent_count; agent++) {
        launch->agents[agent].ranks_alive = launch->agents[agent].ranks_planned;
        for (size_t i = 0; i < launch->agents[agent].ranks_planned; i++) {
            launch->ranks = mem_grow(launch->ranks, launch->rank_count, sizeof *launch->ranks);
            launch->ranks[launch->rank_count++].agent = agent;
        }
    }
    act(attempt, launch, (struct action){.kind = ACTION_START});
    enter(launch, PHASE_RUNNING, NEVER);
}

static bool may_start(const struct attempt_state *state, const struct launch_state *launch)
{
    for (size_t i = 0; i < state->launch_count; i++)
        if (state->launches[i].phase < PHASE_WAITING)
            return false;
    enum phase awaited = launch->start_after.kind == START_AFTER_END ? PHASE_OVER : PHASE_RUNNING;
    return launch->start_after.kind == START_AFTER_NONE ||
           state->launches[launch->start_after.launch].phase >= awaited;
}

/* Returns whether a launch has started, which may let another launch start. */
static bool start_those_due(struct attempt *attempt)
{
    struct attempt_state *state = &attempt->state;
    bool any = false;
    for (struct launch_state *launch = state->launches;
         launch < state->launches + state->launch_count; launch++) {
        if (launch->phase != PHASE_WAITING)
            continue;
        if (state->failure.kind != FAILURE_NONE)
            stop(attempt, launch, SIGTERM);
        else if (launch->deadline == NEVER && may_start(state, launch))
            launch->deadline = attempt->now + launch->start_after.delay;
        if (launch->phase == PHASE_WAITING && launch->deadline <= attempt->now) {
            start(attempt, launch);
            any = true;
        }
    }
    return any;
}

/* A launcher that gives up over an early exit makes the other ranks fail, and only then ends. */
static bool may_be_launchers_doing(const struct launch_state *launch)
{
    return launch->has_launcher && !launch->is_mpi_broken &&
           launch->phase <= PHASE_AWAITING_CAUSE && launch->has_early_exit;
}

static void on_rank_ended(struct attempt *attempt, struct launch_state *launch,
                          const struct input *input)
{
    if (input->index >= launch->rank_count || launch->ranks[input->index].order)
        return;
    struct rank_state *rank = &launch->ranks[input->index];
    rank->order = ++launch->ranks_ended;
    rank->ended_at = launch->ranks_ended + launch->exceptions_raised;
    rank->end = input->end;
    launch->agents[rank->agent].ranks_alive--;

    bool failed = rank->end.wait_status != 0;
    bool all_ended = launch->ranks_ended == launch->rank_count;
    /* MPI libraries crash at the loss of a peer, which may itself not have exited yet. */
    bool may_be_victim = rank_may_be_victim(rank) || (launch->has_launcher && rank_crashed(rank));
    if (!failed && !rank->end.was_asked && !launch->has_early_exit) {
        launch->has_early_exit = true;
        launch->first_early_exit = attempt->now;
    }

    if (failed)
        note_failure(attempt, (struct failure){FAILURE_RANK, input->launch, input->index, false});
    if (failed && may_be_launchers_doing(launch))
        enter(launch, PHASE_AWAITING_CAUSE,
              min_millis(launch->deadline, attempt->now + CAUSE_WAIT));
    else if ((failed && !may_be_victim) || (all_ended && attempt->state.failure.kind))
        stop_all(attempt, SIGTERM);
    else if (all_ended)
        stop(attempt, launch, SIGTERM); /* for what the ranks left running */
    else if (failed && launch->phase == PHASE_RUNNING)
        enter(launch, PHASE_AWAITING_CAUSE, attempt->now + CAUSE_WAIT);
}

/* A stop is reported for a launch whose ranks run, if there is one. */
static void note_stop_request(struct attempt *attempt, struct failure failure)
{
    const struct launch_state *launches = attempt->state.launches;
    failure.launch = NOBODY;
    for (size_t i = 0; i < attempt->state.launch_count; i++)
        if (launches[i].phase < PHASE_STOPPING &&
            (failure.launch == NOBODY ||
             (launches[i].rank_count && !launches[failure.launch].rank_count)))
            failure.launch = i;
    if (failure.launch != NOBODY)
        note_failure(attempt, failure);
}

bool attempt_may_have_obeyed_scheduler(const struct attempt *attempt)
{
    const struct attempt_state *state = &attempt->state;
    const struct launch_state *launch = &state->launches[state->failure.launch];
    if (state->failure.kind != FAILURE_RANK)
        return state->failure.kind == FAILURE_NONE && launch->rank_count;
    const struct rank_end *end = &launch->ranks[state->failure.index].end;
    return attempt->now - state->failed_at <= SCHEDULER_LAG && !end->never_ran &&
           (WIFEXITED(end->wait_status) || end->wait_status == SIGTERM) && !end->is_uncaught;
}

/* A scheduler may repeat SIGTERM, so only a second Ctrl-C or Ctrl-\ kills at once. */
static void on_signal(struct attempt *attempt, int number, bool by_scheduler)
{
    bool impatient = !by_scheduler && (number == SIGINT || number == SIGQUIT);
    note_stop_request(attempt, (struct failure){FAILURE_SIGNAL, 0, (size_t)number, by_scheduler});
    if (by_scheduler && attempt_may_have_obeyed_scheduler(attempt))
        attempt->state.failure =
            (struct failure){FAILURE_SIGNAL, attempt->state.failure.launch, (size_t)number, true};
    for (size_t i = 0; i < attempt->state.launch_count; i++) {
        struct launch_state *launch = &attempt->state.launches[i];
        if (launch->phase < PHASE_STOPPING) {
            stop(attempt, launch, number);
        } else if (launch->phase == PHASE_STOPPING && impatient && launch->was_killed) {
            abandon(attempt, launch);
        } else if (launch->phase == PHASE_STOPPING && impatient) {
            launch->was_killed = true;
            launch->deadline = min_millis(launch->deadline, attempt->now + CLEARING_TIME);
            act(attempt, launch, (struct action){.kind = ACTION_KILL});
        }
    }
}

static void on_own_stop(struct attempt *attempt, bool is_for_growth)
{
    note_stop_request(attempt, (struct failure){is_for_growth ? FAILURE_GROWTH : FAILURE_TIME, 0,
                                                SIGTERM, false});
    stop_all(attempt, SIGTERM);
}

static void on_hang(struct attempt *attempt)
{
    struct attempt_state *state = &attempt->state;
    if (state->failure.kind != FAILURE_NONE)
        return;
    for (size_t i = 0; i < state->launch_count; i++)
        if (state->launches[i].phase == PHASE_RUNNING)
            note_failure(attempt, (struct failure){FAILURE_HANG, i, 0, false});
    if (state->failure.kind == FAILURE_HANG)
        stop_all(attempt, SIGTERM);
}

static void on_line_matched(struct attempt *attempt, const struct launch_state *launch,
                            const struct input *input)
{
    if (attempt->state.failure.kind != FAILURE_NONE || input->index >= launch->rank_count)
        return;
    note_failure(attempt, (struct failure){FAILURE_MATCH, input->launch, input->index, false});
    stop_all(attempt, SIGTERM);
}

/* After MPI_Abort the launcher ends a moment before the rank that called MPI_Abort. Slurm's PMIx
 * ends the step at the first exit without MPI_Finalize, when the other ranks may be about
 * to exit. */
static void on_mpi_broken(struct attempt *attempt, struct launch_state *launch)
{
    if (launch->phase == PHASE_WAITING) {
        launch->is_mpi_broken = true;
        note_failure(attempt,
                     (struct failure){FAILURE_LAUNCHER, index_of(attempt, launch), 0, false});
        stop_all(attempt, SIGTERM);
    }
    if (launch->phase != PHASE_RUNNING && launch->phase != PHASE_AWAITING_CAUSE)
        return;
    launch->is_mpi_broken = true;
    millis end = launch->has_early_exit ? launch->first_early_exit + MPI_LEAVING_TIME
                                        : attempt->now + CAUSE_WAIT;
    enter(launch, PHASE_AWAITING_CAUSE,
          min_millis(launch->deadline, max_millis(end, attempt->now)));
}

/* A launch that is ready waits for the others, so the launch in the earliest phase is blamed. */
static void on_slow_start(struct attempt *attempt, struct launch_state *slowest)
{
    for (size_t i = 0; i < attempt->state.launch_count; i++) {
        struct launch_state *launch = &attempt->state.launches[i];
        if (launch->phase <= PHASE_PLANNING)
            act(attempt, launch, (struct action){.kind = ACTION_NAME_LATE_HOSTS});
        slowest = launch->phase < slowest->phase ? launch : slowest;
    }
    fail_to_start(attempt, slowest);
}

static void on_time(struct attempt *attempt)
{
    for (size_t i = 0; i < attempt->state.launch_count; i++) {
        struct launch_state *launch = &attempt->state.launches[i];
        if (attempt->now < launch->deadline || launch->phase == PHASE_WAITING)
            continue;
        if (launch->phase <= PHASE_PLANNING) {
            on_slow_start(attempt, launch);
        } else if (launch->phase == PHASE_AWAITING_CAUSE) {
            note_failure(attempt, (struct failure){FAILURE_LAUNCHER, i, 0, false});
            stop_all(attempt, SIGTERM);
        } else {
            abandon(attempt, launch);
        }
    }
}

static void extend_start(struct attempt *attempt)
{
    for (size_t i = 0; i < attempt->state.launch_count; i++)
        if (attempt->state.launches[i].phase <= PHASE_PLANNING)
            attempt->state.launches[i].deadline = attempt->now + attempt->start_timeout;
}

void attempt_handle(struct attempt *attempt, const struct input *input, millis now)
{
    struct launch_state *launch = &attempt->state.launches[input->launch];
    attempt->now = now;
    switch (input->kind) {
    case INPUT_AGENT_READY:
    case INPUT_AGENT_REFUSED:
        note_readiness(attempt, launch, &launch->agents[input->index], input);
        break;
    case INPUT_AGENT_LEAVING:
        on_agent_failing(attempt, launch, input);
        break;
    case INPUT_AGENT_LOST:
    case INPUT_AGENT_STOPPED:
        on_agent_gone(attempt, launch, input);
        break;
    case INPUT_AGENT_FETCHING:
        extend_start(attempt);
        break;
    case INPUT_HOST_UNFIT:
        launch->agents[input->index].is_unfit = true;
        launch->agents[input->index].is_unhealthy = input->is_unhealthy;
        break;
    case INPUT_PLANNED:
        on_planned(launch, input);
        break;
    case INPUT_PLAN_REFUSED:
        fail_to_start(attempt, launch);
        break;
    case INPUT_PLAN_ONLY:
        if (launch->phase == PHASE_PLANNING)
            stop(attempt, launch, SIGTERM);
        break;
    case INPUT_RANK_ENDED:
        on_rank_ended(attempt, launch, input);
        break;
    case INPUT_RANK_RAISED:
        if (input->index < launch->rank_count && !launch->ranks[input->index].order)
            launch->ranks[input->index].raised_at =
                launch->ranks_ended + ++launch->exceptions_raised;
        break;
    case INPUT_LINE_MATCHED:
        on_line_matched(attempt, launch, input);
        break;
    case INPUT_HANG:
        on_hang(attempt);
        break;
    case INPUT_SIGNAL:
        on_signal(attempt, (int)input->index, input->by_scheduler);
        break;
    case INPUT_TIME_UP:
    case INPUT_GROWTH_DUE:
        on_own_stop(attempt, input->kind == INPUT_GROWTH_DUE);
        break;
    case INPUT_MPI_BROKEN:
        on_mpi_broken(attempt, launch);
        break;
    case INPUT_DEADLINE:
        on_time(attempt);
        break;
    default:
        break;
    }
    while (start_those_due(attempt))
        continue;
}

millis attempt_deadline(const struct attempt *attempt)
{
    millis deadline = NEVER;
    for (size_t i = 0; i < attempt->state.launch_count; i++)
        deadline = min_millis(deadline, attempt->state.launches[i].deadline);
    return deadline;
}

bool attempt_is_over(const struct attempt *attempt)
{
    for (size_t i = 0; i < attempt->state.launch_count; i++)
        if (attempt->state.launches[i].phase != PHASE_OVER)
            return false;
    return true;
}

const struct attempt_state *attempt_state(const struct attempt *attempt)
{
    return &attempt->state;
}
