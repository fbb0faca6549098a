#include "unit.h"

#include "supervise/attempt.h"
#include "supervise/blame.h"

#include <signal.h>
#include <sys/wait.h>

#define GRACE (30 * SECOND)

static struct action_queue actions;

static void tell(struct attempt *attempt, struct input input)
{
    attempt_handle(attempt, &input, 0);
}

static void end_rank(struct attempt *attempt, size_t launch, size_t rank, struct rank_end end)
{
    tell(attempt,
         (struct input){.kind = INPUT_RANK_ENDED, .launch = launch, .index = rank, .end = end});
}

static void reach_deadline(struct attempt *attempt)
{
    attempt_handle(attempt, &(struct input){.kind = INPUT_DEADLINE}, attempt_deadline(attempt));
}

static void expect_actions(const char *expected)
{
    static const char *const names[] = {"plan", "start", "late", "stop", "kill", "abandon"};
    struct buffer got = {0};
    for (struct action action; action_queue_take(&actions, &action);)
        buffer_printf(&got, "%s%s%zu", got.length ? " " : "", names[action.kind], action.launch);
    assert_text(buffer_take(&got), expected);
}

/* Each launch has two agents with two ranks each. */
static struct attempt *running(size_t launches)
{
    struct attempt *attempt = attempt_create(MINUTE, GRACE, &actions);
    for (size_t launch = 0; launch < launches; launch++) {
        attempt_add_launch(attempt, 2, (struct start_after){0}, 0);
        for (size_t agent = 0; agent < 2; agent++)
            tell(attempt,
                 (struct input){.kind = INPUT_AGENT_READY, .launch = launch, .index = agent});
        tell(attempt, (struct input){.kind = INPUT_PLANNED,
                                     .launch = launch,
                                     .ranks_per_agent = (uint32_t[]){2, 2}});
        expect_actions(launch ? "plan1 start1" : "plan0 start0");
    }
    return attempt;
}

/* Clears every agent, and destroys the attempt. */
static struct outcome finish(struct attempt *attempt)
{
    const struct attempt_state *run = attempt_state(attempt);
    for (size_t launch = 0; launch < run->launch_count; launch++)
        for (size_t agent = 0; agent < run->launches[launch].agent_count; agent++)
            tell(attempt,
                 (struct input){.kind = INPUT_AGENT_STOPPED, .launch = launch, .index = agent});
    assert_true(attempt_is_over(attempt));
    struct outcome outcome = outcome_classify(run);
    attempt_destroy(attempt);
    actions.taken = actions.count = 0;
    return outcome;
}

static const struct rank_end clean = {0};
static const struct rank_end raised = {.wait_status = W_EXITCODE(7, 0)};
static const struct rank_end victim = {.wait_status = W_EXITCODE(1, 0),
                                       .error_class = ERROR_CLASS_BLAMES_PEER};

TEST(a_finished_launch_is_swept_while_another_runs_on)
{
    struct attempt *attempt = running(2);
    for (size_t launch = 0; launch < 2; launch++) {
        for (size_t rank = 0; rank < 4; rank++)
            end_rank(attempt, launch, rank, clean);
        expect_actions(launch ? "stop1" : "stop0");
    }
    assert_int_equal(finish(attempt).status, OUTCOME_SUCCEEDED);
}

TEST(a_failure_in_one_launch_stops_them_all)
{
    struct attempt *attempt = running(2);
    end_rank(attempt, 1, 3, raised);
    expect_actions("stop0 stop1");
    struct outcome outcome = finish(attempt);
    assert_true(outcome.launch == 1 && outcome.rank == 3 && outcome.agent == 1 &&
                outcome.exit_code == 7);
}

TEST(a_victim_waits_for_the_culprit)
{
    struct attempt *attempt = running(1);
    end_rank(attempt, 0, 0, victim);
    expect_actions("");
    end_rank(attempt, 0, 2, raised);
    expect_actions("stop0");
    struct outcome outcome = finish(attempt);
    assert_true(outcome.rank == 2 && outcome.exit_code == 7 && !outcome.is_guess);
}

TEST(with_only_victims_an_early_leaver_is_the_guess)
{
    struct attempt *attempt = running(1);
    end_rank(attempt, 0, 2, clean);
    end_rank(attempt, 0, 0, victim);
    reach_deadline(attempt);
    expect_actions("stop0");
    struct outcome outcome = finish(attempt);
    assert_true(outcome.cause == CAUSE_LEFT_EARLY && outcome.rank == 2 && outcome.is_guess &&
                outcome.exit_code == 1);
}

TEST(a_host_that_never_clears_explains_the_victims)
{
    struct attempt *attempt = running(1);
    end_rank(attempt, 0, 0, victim);
    end_rank(attempt, 0, 1, victim);
    reach_deadline(attempt);
    tell(attempt, (struct input){.kind = INPUT_AGENT_STOPPED});
    reach_deadline(attempt);
    expect_actions("stop0 abandon0");
    struct outcome outcome = finish(attempt);
    assert_true(outcome.cause == CAUSE_HOST_LOST && outcome.agent == 1 && outcome.exit_code == 125);
}

TEST(a_host_whose_ranks_are_done_may_be_lost)
{
    struct attempt *attempt = running(1);
    end_rank(attempt, 0, 2, clean);
    end_rank(attempt, 0, 3, clean);
    tell(attempt, (struct input){.kind = INPUT_AGENT_LOST, .index = 1});
    expect_actions("");
    end_rank(attempt, 0, 0, clean);
    end_rank(attempt, 0, 1, clean);
    assert_int_equal(finish(attempt).exit_code, 0);
}

TEST(only_ctrl_c_escalates)
{
    struct attempt *attempt = running(1);
    static const int signals[] = {SIGTERM, SIGTERM, SIGINT, SIGINT};
    static const char *const expected[] = {"stop0", "", "kill0", "abandon0"};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        tell(attempt, (struct input){.kind = INPUT_SIGNAL, .index = (size_t)signals[i]});
        expect_actions(expected[i]);
    }
    assert_int_equal(finish(attempt).exit_code, 128 + SIGTERM);
}

TEST(a_refusal_waits_for_the_other_hosts_or_the_deadline)
{
    struct attempt *attempt = attempt_create(MINUTE, GRACE, &actions);
    attempt_add_launch(attempt, 2, (struct start_after){0}, 0);
    tell(attempt, (struct input){.kind = INPUT_AGENT_REFUSED, .index = 1, .status = 127});
    expect_actions("");
    assert_int_equal(attempt_deadline(attempt), MINUTE);
    reach_deadline(attempt);
    expect_actions("late0 stop0");
    struct outcome outcome = finish(attempt);
    assert_true(outcome.cause == CAUSE_START && outcome.exit_code == 125);
}

TEST(property_any_order_of_events_ends_by_the_deadlines)
{
    for (int round = 0; round < 5000; round++) {
        struct attempt *attempt = running(1 + below(2));
        const struct attempt_state *run = attempt_state(attempt);
        for (uint32_t left = below(12); left; left--) {
            struct input input = {
                .kind = (unsigned[]){INPUT_AGENT_READY, INPUT_AGENT_REFUSED, INPUT_AGENT_LEAVING,
                                     INPUT_AGENT_LOST, INPUT_AGENT_STOPPED, INPUT_RANK_ENDED,
                                     INPUT_PLAN_REFUSED, INPUT_MPI_BROKEN, INPUT_HANG}[below(9)],
                .launch = below(run->launch_count),
                .index = below(2)};
            input.end =
                (struct rank_end){.wait_status = (int)below(2) << 8, .error_class = below(3)};
            tell(attempt, input);
        }
        tell(attempt, (struct input){.kind = INPUT_SIGNAL, .index = SIGTERM});
        for (int i = 0; i < 2 && !attempt_is_over(attempt); i++)
            reach_deadline(attempt);
        assert_true(attempt_is_over(attempt));
        assert_int_not_equal(finish(attempt).exit_code, 0);
    }
}

TEST(a_rank_that_was_killed_is_preferred_to_a_peer_that_crashed_first)
{
    struct attempt *attempt = running(1);
    end_rank(attempt, 0, 0, (struct rank_end){.wait_status = SIGSEGV});
    end_rank(attempt, 0, 3, (struct rank_end){.wait_status = SIGKILL});
    assert_int_equal(finish(attempt).rank, 3);
}

TEST(a_launcher_that_gives_up_points_to_the_rank_that_left)
{
    struct attempt *attempt = running(1);
    end_rank(attempt, 0, 2, clean);
    tell(attempt, (struct input){.kind = INPUT_MPI_BROKEN});
    end_rank(attempt, 0, 0, raised);
    struct outcome outcome = finish(attempt);
    assert_int_equal(outcome.cause, CAUSE_LEFT_EARLY);
    assert_int_equal(outcome.rank, 2);
}

TEST(ranks_that_exit_just_after_the_launcher_gave_up_have_done_their_work)
{
    struct attempt *attempt = running(1);
    end_rank(attempt, 0, 2, clean);
    millis first_exit = attempt_state(attempt)->launches->first_early_exit;
    tell(attempt, (struct input){.kind = INPUT_MPI_BROKEN});
    assert_int_equal(attempt_deadline(attempt), first_exit + MPI_LEAVING_TIME);
    end_rank(attempt, 0, 0, clean);
    end_rank(attempt, 0, 1, clean);
    end_rank(attempt, 0, 3, clean);
    assert_int_equal(finish(attempt).status, OUTCOME_SUCCEEDED);
}

RUN_TESTS(cmocka_unit_test(ranks_that_exit_just_after_the_launcher_gave_up_have_done_their_work),
          cmocka_unit_test(a_rank_that_was_killed_is_preferred_to_a_peer_that_crashed_first),
          cmocka_unit_test(a_launcher_that_gives_up_points_to_the_rank_that_left),
          cmocka_unit_test(a_finished_launch_is_swept_while_another_runs_on),
          cmocka_unit_test(a_failure_in_one_launch_stops_them_all),
          cmocka_unit_test(a_victim_waits_for_the_culprit),
          cmocka_unit_test(with_only_victims_an_early_leaver_is_the_guess),
          cmocka_unit_test(a_host_that_never_clears_explains_the_victims),
          cmocka_unit_test(a_host_whose_ranks_are_done_may_be_lost),
          cmocka_unit_test(only_ctrl_c_escalates),
          cmocka_unit_test(a_refusal_waits_for_the_other_hosts_or_the_deadline),
          cmocka_unit_test(property_any_order_of_events_ends_by_the_deadlines))
