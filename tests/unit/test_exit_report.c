/* The last screen, for a job of four ranks on two hosts. */
#include "two_hosts.h"

#include "output/exit_report.h"

#include <signal.h>
#include <sys/wait.h>

struct ending {
    struct failure failure;
    struct rank_state ranks[4];
    struct agent_state agents[2];
    const char *host_problems[2];
    const char *errors; /* of rank 2 */
    const struct error *plan_problem;
};

static void assert_report(struct ending ending, const char *expected)
{
    struct two_hosts *site = two_hosts_create(4);
    strv_add(&site->job.secrets, "hunter2hunter2");
    two_hosts_plan(site, 0);
    bool has_ranks = ending.failure.kind != FAILURE_START;
    for (size_t i = 0; i < 4; i++) {
        ending.ranks[i].agent = i / 2;
        if (!ending.ranks[i].order && !ending.host_problems[i / 2])
            ending.ranks[i] =
                (struct rank_state){.agent = i / 2,
                                    .order = 10 + i,
                                    .end = {.wait_status = SIGTERM, .was_asked = true}};
        ending.ranks[i].ended_at = ending.ranks[i].order;
    }
    struct launch_state launch = {.agents = ending.agents,
                                  .agent_count = 2,
                                  .ranks = ending.ranks,
                                  .rank_count = has_ranks ? 4 : 0};
    struct log_store *store = log_store_create(NULL, NULL, NULL);
    struct last_error errors[4] = {0};
    struct rank_logs *logs = rank_logs_create(store, (struct role_place){.rank_count = 4});
    if (ending.errors)
        strv_add(&errors[2].lines, ending.errors);
    struct exit_report report;
    exit_report_create(&report,
                       outcome_classify(&(struct attempt_state){&launch, 1, ending.failure, 0}),
                       &(struct exit_report_input){.launch = &launch,
                                                   .hosts = &site->hosts,
                                                   .host_problems = ending.host_problems,
                                                   .plan_problem = ending.plan_problem,
                                                   .logs = logs,
                                                   .last_errors = errors,
                                                   .stall = &(struct stall){.rank = NOBODY},
                                                   .plan = site->plan,
                                                   .secrets = &site->plan->input.job->secrets,
                                                   .memory_kills = (char *[]){NULL, NULL}});
    assert_holds(report.text, expected);
    exit_report_free(&report);
    rank_logs_destroy(logs);
    last_error_free(&errors[2]);
    log_store_destroy(store);
    two_hosts_destroy(site);
}

TEST(the_culprit_is_shown_with_its_own_words_and_without_secrets)
{
    assert_report(
        (struct ending){
            .failure = {.kind = FAILURE_RANK},
            .ranks = {[0] = {.order = 1,
                             .end = {W_EXITCODE(1, 0), .error_class = ERROR_CLASS_BLAMES_PEER}},
                      [2] = {.order = 2, .end.wait_status = W_EXITCODE(7, 0)}},
            .errors = "login with hunter2hunter2 failed"},
        "rank 2 on b exited with status 7\n  its last lines:\n  | login with *** failed\n");
}

TEST(a_guess_is_called_a_guess)
{
    assert_report(
        (struct ending){
            .failure = {.kind = FAILURE_RANK},
            .ranks = {[0] = {.order = 2,
                             .end = {W_EXITCODE(1, 0), .error_class = ERROR_CLASS_BLAMES_PEER}},
                      [3] = {.order = 1}}},
        "rank 3 on b exited with status 0 while other ranks still needed it; this is a guess");
}

#define VICTIM(number, ...)                                                                        \
    {                                                                                              \
        .order = (number),                                                                         \
        .end = {W_EXITCODE(1, 0), .error_class = ERROR_CLASS_BLAMES_PEER, __VA_ARGS__}             \
    }

TEST(a_rank_that_says_whom_it_waited_for_is_not_the_cause)
{
    assert_report(
        (struct ending){.failure = {.kind = FAILURE_RANK}, .ranks = {VICTIM(1, .awaited = 4)}},
        "rank 3 on b is the one that the other ranks waited for");
}

TEST(no_rank_is_named_where_all_are_victims)
{
    assert_report(
        (struct ending){.failure = {.kind = FAILURE_RANK},
                        .ranks = {VICTIM(1, .awaited = 2), VICTIM(2, ), VICTIM(3, ), VICTIM(4, )}},
        "no one rank is to blame");
}

TEST(an_exception_counts_from_when_it_was_raised)
{
    struct rank_state lingering = {.order = 3,
                                   .raised_at = 1,
                                   .end = {SIGTERM, .was_asked = true, .is_uncaught = true,
                                           .error_class = ERROR_CLASS_OWN_ERROR}};
    assert_report((struct ending){.failure = {.kind = FAILURE_RANK},
                                  .ranks = {{.order = 2, .end.wait_status = SIGABRT}, lingering}},
                  "rank 1 on a failed first; it had not yet exited");
}

TEST(one_silent_host_is_named_and_all_at_once_point_to_this_machine)
{
    const struct agent_state silent = {
        .is_gone = true, .is_remote = true, .fell_silent = true, .took_ranks_down = true};
    struct ending ending = {.failure = {.kind = FAILURE_AGENT, .index = 1},
                            .agents = {{.is_remote = true}, silent},
                            .host_problems = {NULL, "no word"}};
    assert_report(ending, "lost host b: no word");
    ending.agents[0] = silent;
    ending.host_problems[0] = "no word";
    assert_report(ending, "every other host fell silent at once, so as a guess it is this machine");
}

TEST(a_refusal_folds_hosts_with_one_problem)
{
    assert_report((struct ending){.failure = {.kind = FAILURE_START},
                                  .host_problems = {"no disk", "no disk"}},
                  "no rank was started, because of 2 of the 2 hosts:\n  a,b: no disk");
    assert_report((struct ending){.failure = {.kind = FAILURE_START},
                                  .plan_problem = &(struct error){.text = "too many"}},
                  "no rank was started: too many");
}

RUN_TESTS(cmocka_unit_test(a_rank_that_says_whom_it_waited_for_is_not_the_cause),
          cmocka_unit_test(no_rank_is_named_where_all_are_victims),
          cmocka_unit_test(an_exception_counts_from_when_it_was_raised),
          cmocka_unit_test(the_culprit_is_shown_with_its_own_words_and_without_secrets),
          cmocka_unit_test(a_guess_is_called_a_guess),
          cmocka_unit_test(one_silent_host_is_named_and_all_at_once_point_to_this_machine),
          cmocka_unit_test(a_refusal_folds_hosts_with_one_problem))
