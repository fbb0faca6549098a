/* Drives whole runs through the supervisor, with a fake engine and a fake clock. The engine answers
 * each action late, in any order, or never, and faults and signals come in between. */
#include "unit.h"

#include "base/status.h"
#include "supervise/supervisor.h"

#include <signal.h>
#include <sys/wait.h>

enum { ROLES = 2, HOSTS = 4, RANKS_PER_HOST = 2, MOST_STEPS = 5000, MOST_REPLIES = 4096 };

struct fake_agent {
    bool is_gone;
    bool is_silent; /* it answers nothing any more */
};

struct fake_engine {
    struct job job;
    struct supervisor supervisor;
    millis now;
    millis last_progress;
    struct input replies[MOST_REPLIES]; /* that are on their way */
    size_t reply_count;
    bool has_launches;
    struct fake_agent agents[ROLES][HOSTS];
    uint32_t counts[ROLES][HOSTS];
    size_t started_ranks[ROLES];
    size_t first_world[ROLES];
    bool has_stopped[ROLES];
    bool has_failed_rank;
    bool ranks_finish;
    bool has_waiting_rank;
    bool has_launcher;
    const char *dead_hosts; /* their labels, which fail every recheck; with NULL chance decides */
    bool ranks_end_at_once;
    struct outcome outcome;
    millis stopped_at; /* when the first signal came, or NEVER */
    bool is_told_to_stop;
    unsigned launches;
    unsigned ps_waiting;
    unsigned events[EVENT_LAST_SCREEN + 1];
};

static void tell(struct fake_engine *engine, struct input input)
{
    supervisor_handle(
        &engine->supervisor, &input,
        (struct moment){engine->now, engine->now - engine->last_progress, false, false});
}

static void reply(struct fake_engine *engine, struct input input)
{
    if (engine->reply_count >= MOST_REPLIES)
        abort();
    engine->replies[engine->reply_count++] = input;
}

static const struct hosts *hosts_of(const struct fake_engine *engine, size_t role)
{
    return &engine->supervisor.membership.roles[role].hosts;
}

static void launch(struct fake_engine *engine)
{
    assert_false(engine->has_launches); /* two attempts never overlap */
    engine->has_launches = true;
    engine->has_failed_rank = false;
    engine->launches++;
    memset(engine->agents, 0, sizeof engine->agents);
    for (size_t role = 0; role < engine->supervisor.membership.count; role++) {
        const struct hosts *hosts = hosts_of(engine, role);
        engine->started_ranks[role] = engine->has_stopped[role] = 0;
        for (size_t host = 0; host < hosts->count; host++) {
            engine->counts[role][host] =
                host < hosts->count - hosts->spare_count ? RANKS_PER_HOST : 0;
            reply(engine,
                  (struct input){
                      .kind = INPUT_AGENT_READY, .launch = role, .index = host, .is_remote = true});
        }
    }
}

static void start(struct fake_engine *engine, size_t role)
{
    size_t world = supervisor_attempt(&engine->supervisor)->launches[role].rank_count;
    assert_false(engine->has_stopped[role] || engine->started_ranks[role]);
    struct node_range range = engine->job.node_range;
    if (range.fewest)
        assert_int_equal(node_range_fit(range, world / RANKS_PER_HOST) * RANKS_PER_HOST, world);
    else /* never a smaller job */
        assert_true(!engine->first_world[role] || engine->first_world[role] == world);
    engine->first_world[role] = engine->started_ranks[role] = world;
    for (size_t rank = 0; rank < world && engine->ranks_finish; rank++)
        reply(engine, (struct input){.kind = INPUT_RANK_ENDED, .launch = role, .index = rank});
}

static void stop(struct fake_engine *engine, size_t role)
{
    assert_false(engine->has_stopped[role]); /* a second SIGTERM would cut a checkpoint short */
    engine->has_stopped[role] = true;
    for (size_t host = 0; host < hosts_of(engine, role)->count; host++)
        reply(engine, (struct input){.kind = INPUT_AGENT_STOPPED, .launch = role, .index = host});
}

static void conclude(struct fake_engine *engine)
{
    const struct attempt_state *attempt = supervisor_attempt(&engine->supervisor);
    struct outcome outcome = engine->outcome = supervisor_outcome(&engine->supervisor);
    for (size_t role = 0; role < attempt->launch_count; role++) {
        const struct launch_state *state = &attempt->launches[role];
        assert_true(engine->has_stopped[role]); /* nothing is left behind */
        if (outcome.exit_code == 0)
            assert_true(state->rank_count && state->ranks_ended == state->rank_count &&
                        !engine->has_failed_rank);
    }
    assert_true(outcome.status != OUTCOME_FAILED ||
                (outcome.cause != CAUSE_NONE && outcome.exit_code));
    engine->has_launches = false;
    size_t kept = 0;
    for (size_t i = 0; i < engine->reply_count; i++)
        if (engine->replies[i].kind == INPUT_HOST_RECHECKED)
            engine->replies[kept++] = engine->replies[i];
    engine->reply_count = kept;
    const char *host = outcome.agent == NOBODY
                           ? NULL
                           : hosts_of(engine, outcome.launch)->items[outcome.agent].label;
    tell(engine, (struct input){.kind = INPUT_CONCLUDED,
                                .conclusion = {outcome.status == OUTCOME_FAILED, host, false,
                                               engine->dead_hosts ? EXPLAINED : below(3), false}});
}

static void recheck(struct fake_engine *engine, const struct action *action)
{
    const struct member *member =
        &engine->supervisor.membership.roles[action->launch].members[action->index];
    assert_true(member->is_absent);
    assert_false(engine->is_told_to_stop);
    reply(engine, (struct input){.kind = INPUT_HOST_RECHECKED,
                                 .launch = action->launch,
                                 .index = action->index,
                                 .is_fit = engine->dead_hosts
                                               ? !strstr(engine->dead_hosts, member->host->label)
                                               : below(2)});
}

static void perform(struct fake_engine *engine, const struct action *action)
{
    assert_true(action->kind > ACTION_ABANDON || engine->has_launches);
    assert_int_equal(engine->events[EVENT_ENDED] && action->kind == ACTION_LAUNCH, false);
    if (action->kind == ACTION_LAUNCH) {
        assert_false(engine->is_told_to_stop);
        launch(engine);
    } else if (action->kind == ACTION_PLAN) {
        reply(engine, (struct input){.kind = INPUT_PLANNED,
                                     .launch = action->launch,
                                     .ranks_per_agent = engine->counts[action->launch],
                                     .has_launcher = engine->has_launcher});
    } else if (action->kind == ACTION_START) {
        assert_false(engine->is_told_to_stop);
        start(engine, action->launch);
    } else if (action->kind == ACTION_STOP) {
        stop(engine, action->launch);
    } else if (action->kind == ACTION_INSPECT) {
        reply(engine, (struct input){.kind = INPUT_RANKS_ANSWERED});
    } else if (action->kind == ACTION_CLOSE_INSPECTION && engine->has_waiting_rank) {
        tell(engine, (struct input){.kind = INPUT_WAITING_SEEN});
    } else if (action->kind == ACTION_ANSWER_PS) {
        engine->ps_waiting = 0;
    } else if (action->kind == ACTION_CONCLUDE) {
        conclude(engine);
    } else if (action->kind == ACTION_RECHECK_HOST) {
        recheck(engine, action);
    } else if (action->kind == ACTION_CHECK_DEEPLY) {
        tell(engine,
             (struct input){.kind = INPUT_HOST_FAULTY, .host = "b", .is_only_slow = below(2)});
    } else if (action->kind == ACTION_END_HOST_CHECKS) {
        engine->reply_count = 0;
    } else if (action->kind == ACTION_PUBLISH) {
        engine->events[action->event.kind]++;
    }
}

/* The scheduler answers at once. */
static void perform_all(struct fake_engine *engine)
{
    for (struct action action;;) {
        if (action_queue_take(&engine->supervisor.actions, &action))
            perform(engine, &action);
        else if (engine->supervisor.phase == RUN_AWAITING_SCHEDULER)
            tell(engine, (struct input){.kind = INPUT_WAIT_OVER});
        else
            break;
    }
}

/* An agent reports its ranks' ends before its own stop, and nothing after its loss. */
static void deliver_reply(struct fake_engine *engine, size_t which)
{
    struct input input = engine->replies[which];
    engine->replies[which] = engine->replies[--engine->reply_count];
    if (input.kind == INPUT_HOST_RECHECKED) {
        tell(engine, input);
        return;
    }
    size_t host = input.kind == INPUT_RANK_ENDED ? input.index / RANKS_PER_HOST : input.index;
    struct fake_agent *agent = &engine->agents[input.launch][host];
    bool is_agents = input.kind <= INPUT_RANK_ENDED;
    if (is_agents && (agent->is_gone || agent->is_silent))
        return;
    const struct launch_state *state =
        &supervisor_attempt(&engine->supervisor)->launches[input.launch];
    for (size_t rank = 0; input.kind == INPUT_AGENT_STOPPED && rank < state->rank_count; rank++)
        if (state->ranks[rank].agent == host)
            tell(engine, (struct input){.kind = INPUT_RANK_ENDED,
                                        .launch = input.launch,
                                        .index = rank,
                                        .end = {.wait_status = SIGTERM, .was_asked = true}});
    agent->is_gone = agent->is_gone || input.kind == INPUT_AGENT_STOPPED;
    tell(engine, input);
}

static void lose_host(struct fake_engine *engine, size_t role, size_t host, bool fell_silent)
{
    if (engine->agents[role][host].is_gone)
        return;
    engine->agents[role][host].is_gone = true;
    tell(engine, (struct input){.kind = INPUT_HOST_UNFIT, .launch = role, .index = host});
    tell(engine, (struct input){.kind = INPUT_AGENT_LOST,
                                .launch = role,
                                .index = host,
                                .fell_silent = fell_silent,
                                .ranks_end_at_once = engine->ranks_end_at_once});
}

static void fail_rank(struct fake_engine *engine, size_t role)
{
    const struct launch_state *state = &supervisor_attempt(&engine->supervisor)->launches[role];
    size_t rank = below(state->rank_count);
    if (state->rank_count == 0 || state->ranks[rank].order ||
        engine->agents[role][state->ranks[rank].agent].is_gone ||
        engine->supervisor.phase != RUN_ATTEMPTING)
        return;
    engine->has_failed_rank = true;
    tell(engine, (struct input){.kind = INPUT_RANK_ENDED,
                                .launch = role,
                                .index = rank,
                                .end = {.wait_status = W_EXITCODE(1, 0), .error_class = below(3)}});
}

static void ask_to_stop(struct fake_engine *engine, struct input input)
{
    engine->is_told_to_stop = true;
    if (input.kind == INPUT_SIGNAL && !input.is_request)
        engine->stopped_at = min_millis(engine->stopped_at, engine->now);
    tell(engine, input);
}

static void disturb(struct fake_engine *engine)
{
    size_t role = below(engine->supervisor.membership.count);
    size_t host = below(hosts_of(engine, role)->count);
    uint32_t kind = below(20);
    if (kind == 0)
        ask_to_stop(engine, (struct input){.kind = INPUT_SIGNAL,
                                           .index = below(2) ? SIGINT : SIGTERM,
                                           .is_request = !below(4)});
    else if (kind == 1)
        ask_to_stop(engine, (struct input){.kind = INPUT_TIME_UP});
    else if (kind < 5 && ++engine->ps_waiting)
        tell(engine, (struct input){.kind = INPUT_RANKS_ASKED, .index = below(2)});
    else if (kind == 5 && engine->has_launches)
        tell(engine, (struct input){.kind = INPUT_COLLECTIVES_ADVANCED});
    else if (kind == 6 && engine->has_launches)
        tell(engine, (struct input){.kind = below(2) ? INPUT_WAITING_SEEN : INPUT_RANK_RAISED,
                                    .launch = role});
    else if (kind < 8)
        engine->last_progress = engine->now;
    else if (kind < 10)
        engine->agents[role][host].is_silent = true;
    else if (kind < 14 && engine->has_launches)
        lose_host(engine, role, host, below(2));
    else if (engine->has_launches)
        fail_rank(engine, role);
}

/* Returns false if the supervisor waits for nothing that time could bring. */
static bool reach_deadline(struct fake_engine *engine)
{
    millis deadline = supervisor_deadline(&engine->supervisor);
    if (deadline == NEVER)
        return false;
    engine->now = deadline > engine->now ? deadline : engine->now;
    tell(engine, (struct input){.kind = INPUT_DEADLINE});
    return true;
}

static struct fake_engine *begin(struct job job, size_t roles, size_t spares)
{
    static struct host hosts[HOSTS] = {
        {.label = "a"}, {.label = "b"}, {.label = "c"}, {.label = "d"}};
    struct fake_engine *engine = mem_array(1, sizeof *engine);
    job.start_timeout = job.lost_timeout = MINUTE;
    job.grace = 30 * SECOND;
    job.host_wait = 10 * MINUTE;
    engine->job = job;
    engine->stopped_at = NEVER;
    struct membership membership = {0};
    for (size_t role = 0; role < roles; role++)
        membership_add_role(&membership, &(struct hosts){hosts, HOSTS, spares, {0}}, job.node_range,
                            (struct start_after){.kind = role ? below(3) : START_AFTER_NONE});
    supervisor_begin(&engine->supervisor, &engine->job, membership, (struct takeover){0}, 0);
    perform_all(engine);
    return engine;
}

static void end(struct fake_engine *engine)
{
    supervisor_free(&engine->supervisor);
    free(engine);
}

static void take_random_step(struct fake_engine *engine)
{
    enum run_phase phase = engine->supervisor.phase;
    bool can_be_over =
        phase != RUN_ATTEMPTING && phase != RUN_BACKING_OFF && phase != RUN_AWAITING_HOSTS;
    uint32_t choice = below(40);
    if (choice < 3) {
        disturb(engine);
    } else if (choice > 3 && engine->reply_count) {
        deliver_reply(engine, below(engine->reply_count));
    } else if (choice > 20 && can_be_over) {
        tell(engine, (struct input){.kind = INPUT_WAIT_OVER});
    } else if (!reach_deadline(engine)) {
        /* Only ranks at work and a reader may take for ever, and neither after a signal. */
        assert_true(phase == RUN_ATTEMPTING || phase == RUN_CHECKING_HOSTS ||
                    phase >= RUN_FLUSHING || engine->reply_count);
        assert_int_equal(engine->stopped_at, NEVER);
        disturb(engine);
    }
    perform_all(engine);
}

TEST(property_the_promises_hold_in_any_order_of_exits_losses_signals_and_timers)
{
    unsigned endings[OUTCOME_STOPPED + 1] = {0};
    unsigned restarts = 0;
    unsigned growths = 0;
    for (int round = 0; round < 20000; round++) {
        struct job job = {.restarts = below(4),
                          .restart_delay = below(2) * SECOND,
                          .hang_timeout = below(2) * MINUTE,
                          .detach = !below(4)};
        size_t spares = below(3);
        if (!below(3))
            job.node_range = (struct node_range){1 + below(2), 1 + below(2)};
        struct fake_engine *engine =
            begin(job, job_is_elastic(&job) ? 1 : 1 + below(ROLES), spares);
        engine->ranks_finish = below(2);
        for (int step = 0; engine->supervisor.phase != RUN_DONE; step++) {
            assert_true(step < MOST_STEPS);
            take_random_step(engine);
        }
        assert_false(engine->has_launches);
        assert_int_equal(engine->ps_waiting, 0);
        assert_int_equal(engine->events[EVENT_ENDED], 1);
        assert_int_equal(engine->events[EVENT_LAST_SCREEN], 1);
        assert_true(job_is_elastic(&job) || engine->events[EVENT_STARTED] <= job.restarts + 1);
        growths += engine->supervisor.growths;
        assert_in_range(engine->events[EVENT_FAILED], 0, engine->events[EVENT_STARTED] + 1);
        if (engine->stopped_at != NEVER)
            assert_in_range(engine->now - engine->stopped_at, 0, engine->job.grace + MINUTE);
        endings[engine->outcome.status]++;
        restarts += engine->events[EVENT_RESTARTING];
        end(engine);
    }
    /* Otherwise the rounds would have shown little. */
    assert_true(endings[OUTCOME_SUCCEEDED] > 500 && endings[OUTCOME_FAILED] > 500 &&
                endings[OUTCOME_STOPPED] > 500 && restarts > 500 && growths > 100);
}

static void settle(struct fake_engine *engine)
{
    for (perform_all(engine); engine->reply_count; perform_all(engine))
        deliver_reply(engine, 0);
}

static void advance_to(struct fake_engine *engine, enum run_phase phase)
{
    for (settle(engine); engine->supervisor.phase != phase; settle(engine))
        assert_true(reach_deadline(engine));
}

TEST(a_stop_between_attempts_ends_the_run_in_every_phase)
{
    for (enum run_phase phase = RUN_AWAITING_ENGINES; phase <= RUN_CLEARING; phase++) {
        if (phase >= RUN_AWAITING_SCHEDULER && phase <= RUN_BACKING_OFF)
            continue;
        struct fake_engine *engine = begin((struct job){.restarts = 2}, 1, phase == RUN_CLEARING);
        engine->dead_hosts = "b";
        settle(engine);
        lose_host(engine, 0, 1, true);
        advance_to(engine, phase);
        ask_to_stop(engine, (struct input){.kind = INPUT_SIGNAL, .index = SIGTERM});
        advance_to(engine, RUN_DONE);
        assert_int_equal(engine->launches, 1);
        assert_int_equal(engine->supervisor.stop_status, STATUS_SIGNAL_BASE + SIGTERM);
        end(engine);
    }
}

TEST(ranks_that_end_just_before_the_schedulers_signal_were_stopped)
{
    static const struct {
        int wait_status;
        millis lag;
        unsigned status;
    } cases[] = {{0, 0, OUTCOME_STOPPED},
                 {W_EXITCODE(1, 0), SECOND / 2, OUTCOME_STOPPED},
                 {W_EXITCODE(1, 0), 2 * SECOND, OUTCOME_FAILED},
                 {SIGSEGV, 0, OUTCOME_FAILED}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct fake_engine *engine = begin((struct job){0}, 1, 0);
        settle(engine);
        for (size_t rank = 0; rank < engine->started_ranks[0]; rank++)
            tell(engine, (struct input){.kind = INPUT_RANK_ENDED,
                                        .index = rank,
                                        .end.wait_status = cases[i].wait_status});
        advance_to(engine, RUN_AWAITING_ENGINES);
        engine->now += cases[i].lag;
        ask_to_stop(engine,
                    (struct input){.kind = INPUT_SIGNAL, .index = SIGTERM, .by_scheduler = true});
        advance_to(engine, RUN_DONE);
        assert_int_equal(engine->outcome.status, cases[i].status);
        end(engine);
    }
}

TEST(a_spare_replaces_one_silent_host_but_not_when_all_are_silent)
{
    for (size_t lost = 1; lost <= HOSTS; lost += HOSTS - 1) {
        struct fake_engine *engine = begin((struct job){.restarts = 1}, 1, 1);
        engine->dead_hosts = "a";
        settle(engine);
        for (size_t host = 0; host < lost; host++)
            lose_host(engine, 0, host, true);
        advance_to(engine, RUN_AWAITING_HOSTS);
        assert_int_equal(engine->outcome.is_cut_off, lost == HOSTS);
        assert_int_equal(engine->outcome.agent, lost == HOSTS ? NOBODY : 0);
        advance_to(engine, RUN_ATTEMPTING);
        assert_string_equal(hosts_of(engine, 0)->items[0].label, lost == HOSTS ? "a" : "d");
        assert_int_equal(hosts_of(engine, 0)->spare_count, lost == HOSTS);
        end(engine);
    }
}

TEST(under_mpi_a_crash_leaves_the_rank_that_has_aborted_time_to_exit)
{
    for (int has_launcher = 0; has_launcher <= 1; has_launcher++) {
        struct fake_engine *engine = begin((struct job){0}, 1, 0);
        engine->has_launcher = has_launcher;
        settle(engine);
        tell(engine, (struct input){.kind = INPUT_RANK_ENDED, .end.wait_status = SIGSEGV});
        settle(engine);
        assert_int_equal(engine->has_stopped[0], !has_launcher);
        if (has_launcher)
            tell(engine, (struct input){.kind = INPUT_RANK_ENDED,
                                        .index = 2,
                                        .end.wait_status = W_EXITCODE(7, 0)});
        advance_to(engine, RUN_FINISHING_LOGS);
        assert_int_equal(engine->outcome.rank, has_launcher ? 2 : 0);
        assert_int_equal(engine->outcome.exit_code,
                         has_launcher ? 7 : STATUS_SIGNAL_BASE + SIGSEGV);
        end(engine);
    }
}

TEST(under_mpi_a_crash_is_the_cause_if_no_other_rank_fails)
{
    struct fake_engine *engine = begin((struct job){0}, 1, 0);
    engine->has_launcher = true;
    settle(engine);
    tell(engine, (struct input){.kind = INPUT_RANK_ENDED, .index = 1, .end.wait_status = SIGSEGV});
    advance_to(engine, RUN_FINISHING_LOGS);
    assert_int_equal(engine->outcome.rank, 1);
    assert_false(engine->outcome.is_guess);
    end(engine);
}

TEST(a_job_is_hung_only_if_it_stays_silent_through_the_inspection)
{
    for (int wakes = 0; wakes <= 1; wakes++) {
        struct fake_engine *engine = begin((struct job){.hang_timeout = MINUTE}, 1, 0);
        for (settle(engine); !engine->events[EVENT_HANG_TIMEOUT]; perform_all(engine))
            assert_true(reach_deadline(engine));
        assert_int_equal(engine->now, MINUTE);
        engine->now += SECOND;
        engine->last_progress = wakes ? engine->now : 0;
        settle(engine);
        assert_int_equal(engine->events[EVENT_STALL_ENDED], wakes);
        assert_int_equal(supervisor_attempt(&engine->supervisor)->failure.kind,
                         wakes ? FAILURE_NONE : FAILURE_HANG);
        end(engine);
    }
}

static void pass_time(struct fake_engine *engine, millis length)
{
    millis until = engine->now + length;
    for (settle(engine); supervisor_deadline(&engine->supervisor) <= until; settle(engine))
        reach_deadline(engine);
    engine->now = until;
}

static void take_steps(struct fake_engine *engine, int count, millis length)
{
    for (int i = 0; i < count; i++) {
        pass_time(engine, length);
        engine->last_progress = engine->now;
        tell(engine, (struct input){.kind = INPUT_COLLECTIVES_ADVANCED});
    }
    settle(engine);
}

static void assert_working(const struct fake_engine *engine, const char *labels)
{
    const struct hosts *hosts = hosts_of(engine, 0);
    assert_int_equal(supervisor_attempt(&engine->supervisor)->launches->phase, PHASE_RUNNING);
    assert_int_equal(hosts->count - hosts->spare_count, strlen(labels));
    for (size_t i = 0; labels[i]; i++)
        assert_int_equal(*hosts->items[i].label, labels[i]);
}

/* The fake engine ends no wait by itself, so each restart takes some seconds. */
static void pass_seconds(struct fake_engine *engine, int count)
{
    engine->last_progress = engine->now;
    pass_time(engine, count * SECOND);
}

TEST(of_two_lost_hosts_either_may_return_to_join_the_spare)
{
    for (int which = 0; which <= 1; which++) {
        struct fake_engine *engine = begin((struct job){.restarts = 1}, 1, 1);
        engine->dead_hosts = "ab";
        settle(engine);
        lose_host(engine, 0, 0, false);
        lose_host(engine, 0, 1, false);
        pass_seconds(engine, 120);
        assert_int_equal(engine->supervisor.phase, RUN_AWAITING_HOSTS);
        engine->dead_hosts = which ? "a" : "b";
        pass_seconds(engine, 30);
        assert_working(engine, which ? "bdc" : "adc");
        end(engine);
    }
}

TEST(a_job_shrinks_and_grows_in_steps_and_uses_up_no_restart)
{
    struct fake_engine *engine = begin((struct job){.node_range = {2, 2}}, 1, 0);
    engine->dead_hosts = "b";
    settle(engine);
    lose_host(engine, 0, 1, false);
    pass_seconds(engine, 120);
    assert_working(engine, "ac");
    engine->dead_hosts = "";
    pass_seconds(engine, 60);
    assert_working(engine, "abcd");
    assert_int_equal(engine->supervisor.recovery.restarts, 0);
    end(engine);
}

TEST(new_ranks_wait_only_for_old_ones_that_may_be_saving)
{
    for (int end_at_once = 0; end_at_once <= 1; end_at_once++) {
        struct fake_engine *engine = begin((struct job){.node_range = {1, 1}}, 1, 0);
        engine->dead_hosts = "b";
        engine->ranks_end_at_once = end_at_once;
        settle(engine);
        lose_host(engine, 0, 1, false);
        advance_to(engine, RUN_CLEARING);
        assert_int_equal(engine->now >= engine->job.grace, !end_at_once);
        end(engine);
    }
}

TEST(a_host_that_flaps_restarts_the_job_only_a_few_times_in_a_week)
{
    struct fake_engine *engine = begin((struct job){.node_range = {1, 1}}, 1, 0);
    engine->dead_hosts = "";
    engine->ranks_end_at_once = true;
    for (settle(engine); engine->now < 7 * DAY; pass_seconds(engine, 60))
        if (engine->supervisor.phase == RUN_ATTEMPTING && hosts_of(engine, 0)->count == HOSTS)
            lose_host(engine, 0, HOSTS - 1, false);
    assert_in_range(engine->supervisor.growths, 2, 8);
    assert_working(engine, "abc");
    end(engine);
}

TEST(a_stall_is_told_once_by_the_jobs_own_rhythm_and_ends_nothing)
{
    static const millis steps[] = {100, 20 * SECOND};
    static const millis warnings[] = {30 * SECOND, 100 * SECOND};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct fake_engine *engine = begin((struct job){0}, 1, 0);
        engine->has_waiting_rank = true;
        take_steps(engine, 100, steps[i]);
        pass_time(engine, warnings[i] - SECOND);
        assert_int_equal(engine->events[EVENT_STALLED], 0);
        pass_time(engine, 2 * SECOND);
        assert_int_equal(engine->events[EVENT_STALLED], 1);
        pass_time(engine, DAY);
        assert_int_equal(engine->events[EVENT_STALLED], 1);
        assert_false(engine->has_stopped[0]);
        take_steps(engine, 1, 0);
        assert_int_equal(engine->events[EVENT_STALL_ENDED], 1);
        end(engine);
    }
}

TEST(an_evaluation_that_recurs_is_soon_part_of_the_rhythm)
{
    struct fake_engine *engine = begin((struct job){0}, 1, 0);
    engine->has_waiting_rank = true;
    for (int epoch = 0; epoch < 10; epoch++) {
        take_steps(engine, 1000, 100);
        take_steps(engine, 1, 5 * MINUTE);
    }
    assert_int_equal(engine->events[EVENT_STALLED], 2);
    end(engine);
}

TEST(ranks_that_wait_for_nobody_are_stalled_only_if_they_are_silent_too)
{
    struct fake_engine *engine = begin((struct job){0}, 1, 0);
    take_steps(engine, 100, 100);
    for (int line = 0; line < 1000; line++) {
        pass_time(engine, 10 * SECOND);
        engine->last_progress = engine->now;
    }
    assert_int_equal(engine->events[EVENT_STALLED], 0);
    pass_time(engine, 6 * MINUTE);
    assert_int_equal(engine->events[EVENT_STALLED], 1);
    end(engine);
}

RUN_TESTS(
    cmocka_unit_test(under_mpi_a_crash_leaves_the_rank_that_has_aborted_time_to_exit),
    cmocka_unit_test(under_mpi_a_crash_is_the_cause_if_no_other_rank_fails),
    cmocka_unit_test(a_stall_is_told_once_by_the_jobs_own_rhythm_and_ends_nothing),
    cmocka_unit_test(an_evaluation_that_recurs_is_soon_part_of_the_rhythm),
    cmocka_unit_test(ranks_that_wait_for_nobody_are_stalled_only_if_they_are_silent_too),
    cmocka_unit_test(property_the_promises_hold_in_any_order_of_exits_losses_signals_and_timers),
    cmocka_unit_test(a_stop_between_attempts_ends_the_run_in_every_phase),
    cmocka_unit_test(ranks_that_end_just_before_the_schedulers_signal_were_stopped),
    cmocka_unit_test(of_two_lost_hosts_either_may_return_to_join_the_spare),
    cmocka_unit_test(a_job_shrinks_and_grows_in_steps_and_uses_up_no_restart),
    cmocka_unit_test(new_ranks_wait_only_for_old_ones_that_may_be_saving),
    cmocka_unit_test(a_host_that_flaps_restarts_the_job_only_a_few_times_in_a_week),
    cmocka_unit_test(a_spare_replaces_one_silent_host_but_not_when_all_are_silent),
    cmocka_unit_test(a_job_is_hung_only_if_it_stays_silent_through_the_inspection))
