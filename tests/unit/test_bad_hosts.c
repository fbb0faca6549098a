#include "unit.h"

#include "base/json.h"
#include "base/text.h"
#include "diagnose/pair_rounds.h"
#include "engine/join/introduction.h"
#include "plan/health.h"
#include "store/bad_hosts.h"
#include "store/run_record.h"
#include "supervise/recovery.h"

#include <sys/wait.h>
#include <unistd.h>

static double rate_of(char letter, char slow)
{
    return letter == slow ? 1 / 1.3 : 1;
}

/* A letter for each host: p is slow at products, l is behind a slow link, x fails every all-reduce,
 * m is of a slower model, and t meets other traffic in the two rounds. Returns a letter for each
 * verdict. */
static char *check(const char *letters)
{
    size_t count = strlen(letters);
    struct tested_host *hosts = mem_array(count, sizeof *hosts);
    for (size_t i = 0; i < count; i++)
        hosts[i] = (struct tested_host){.takes_part = true,
                                        .model = str_copy(letters[i] == 'm' ? "old" : "new"),
                                        .slowest_device = str_copy("cuda:0"),
                                        .product_rate =
                                            rate_of(letters[i], 'p') * rate_of(letters[i], 'm')};
    for (int round = 0; round < 3; round++) {
        struct numbers pairs = {0};
        (round < 2 ? pair_rounds_choose : pair_rounds_choose_retests)(hosts, count, &pairs);
        assert_in_range(pairs.count, round < 2 ? count - 1 : 0, count + 3);
        for (size_t i = 0; i < pairs.count; i++) {
            struct tested_host *host = &hosts[pairs.items[i]];
            char own = letters[pairs.items[i]];
            char other = letters[pairs.items[i ^ 1]];
            double rate = rate_of(other == 'l' ? other : own, 'l');
            rate /= round < 2 && (own == 't' || other == 't') ? 2 : 1;
            if (own == 'x' || other == 'x')
                str_replace(&host->reduce_error, str_copy("timed out"));
            else if (rate > host->reduce_rate)
                host->reduce_rate = rate;
        }
        numbers_free(&pairs);
    }
    struct pair_verdicts verdicts = pair_rounds_judge(hosts, count);
    char *text = str_copy(letters);
    for (size_t i = 0; i < count; i++) {
        text[i] = ".SB"[verdicts.hosts[i].kind];
        tested_host_free(&hosts[i]);
    }
    pair_verdicts_free(&verdicts);
    free(hosts);
    return text;
}

TEST(one_bad_host_is_named_wherever_it_stands_among_any_number)
{
    for (size_t count = 3; count <= 33; count++) {
        for (size_t place = 0; place < 3 * count; place++) {
            char letters[40] = "";
            memset(letters, '.', count);
            letters[place / 3] = "plx"[place % 3];
            char *verdicts = check(letters);
            letters[place / 3] = "SSB"[place % 3];
            assert_string_equal(verdicts, letters);
            free(verdicts);
        }
    }
}

TEST(few_hosts_other_models_and_two_bad_ones_mislead_nobody)
{
    static const char *const cases[][2] = {{"p", "."},
                                           {"p.", "S."},
                                           {"l.", ".."},
                                           {"xxxx", "...."},
                                           {".t..", "...."},
                                           {"t..l....", "...S...."},
                                           {"mm...", "....."},
                                           {"l.l.....", "S.S....."},
                                           {"ll......", "SS......"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *verdicts = check(cases[i][0]);
        assert_string_equal(verdicts, cases[i][1]);
        free(verdicts);
    }
}

TEST(a_lost_gpu_and_a_port_that_went_down_fail_the_gate)
{
    static const char first[] = "{\"gpus\": [{\"number\": 0, \"uuid\": \"GPU-a\"}],"
                                " \"ports\": {\"up/1\": true, \"unused/1\": false}}";
    static const char *const cases[][2] = {
        {first, NULL},
        {"{\"gpus\": [{\"number\": 0, \"is_lost\": true}]}", "GPU 0 has fallen off the bus"},
        {"{\"ports\": {\"up/1\": false}}", "up/1 has gone down"},
        {"{\"ports\": {\"another hosts/1\": false}}", NULL},
        {"not JSON", NULL}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct host_facts facts = {.health = str_copy(cases[i][0])};
        struct health_verdict verdict =
            health_judge(&(struct job){.accelerator = ACCELERATOR_NONE}, &facts, first, 0);
        assert_true(cases[i][1] ? verdict.fault && strstr(verdict.fault, cases[i][1])
                                : !verdict.fault);
        assert_null(verdict.warning);
        free(verdict.fault);
        free(facts.health);
    }
}

TEST(the_deep_check_runs_before_restarts_are_used_up_and_not_after_every_failure)
{
    static const struct {
        millis now;
        enum explanation explanation;
        bool is_checked;
    } failures[] = {{0, EXPLAINED_WEAKLY, false},       {HOUR, EXPLAINED, false},
                    {2 * HOUR, UNEXPLAINED, true},      {(2 * HOUR) + MINUTE, UNEXPLAINED, false},
                    {3 * HOUR, EXPLAINED_WEAKLY, true}, {4 * HOUR, EXPLAINED, false},
                    {5 * HOUR, EXPLAINED_WEAKLY, true}};
    struct recovery recovery = {.job = &(struct job){.restarts = COUNT_OF(failures)}};
    for (size_t i = 0; i < COUNT_OF(failures); i++) {
        struct attempt_failure failure = {.explanation = failures[i].explanation};
        assert_int_equal(recovery_after_failure(&recovery, failure, failures[i].now).checks_hosts,
                         failures[i].is_checked);
    }
    recovery_free(&recovery);
}

TEST(a_caller_of_another_release_or_size_does_not_fit)
{
    struct job job = {.nodes = 4, .node_range = {2, 0}};
    char *own = introduction_write(&job, &(struct job_standing){"../x", 3, 1}, "b");
    const char *const cases[][2] = {
        {own, NULL}, {"4 4294967295 0 old", "old has another release"}, {"", "another release"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct introduction caller = introduction_read(cases[i][0]);
        char *mismatch = introduction_find_mismatch(&caller, &job);
        assert_true(cases[i][1] ? mismatch && strstr(mismatch, cases[i][1]) : !mismatch);
        assert_null(caller.standing.run_id); /* it would be a path */
        str_replace(&mismatch, introduction_find_mismatch(&caller, &(struct job){.nodes = 4}));
        assert_non_null(mismatch);
        free(mismatch);
        introduction_free(&caller);
    }
    free(own);
}

static int store_fault(const char *path, const char *host, const char *run_id, millis time)
{
    struct buffer list = {0};
    json_append(&list, json_pack("[{s:s, s:s, s:o}]", "host", host, "run_id", run_id, "time",
                                 run_record_time_at(time)));
    int result = bad_hosts_store(path, &list);
    buffer_free(&list);
    return result;
}

static json_t *load_and_remove(const char *path)
{
    json_t *file = json_load_file(path, 0, NULL);
    char *lock = str_format("%s.lock", path);
    unlink(lock);
    unlink(path);
    free(lock);
    return file;
}

TEST(a_long_run_does_not_replace_a_later_fault_that_another_run_has_met)
{
    char path[] = "/tmp/rankrun-test-XXXXXX";
    close(mkstemp(path));
    millis now = clock_wall();
    assert_int_equal(store_fault(path, "a", "long", now - (6 * DAY)), 0);
    assert_int_equal(store_fault(path, "a", "short", now), 0);
    /* A run stores its whole list each time. */
    assert_int_equal(store_fault(path, "a", "long", now - (6 * DAY)), 0);
    json_t *file = load_and_remove(path);
    const json_t *list = json_object_get(file, "bad_hosts");
    assert_int_equal(json_array_size(list), 1);
    assert_string_equal(json_text_at(json_array_get(list, 0), "run_id"), "short");
    json_decref(file);
}

TEST(runs_that_store_at_once_lose_no_host)
{
    enum { RUNS = 32 };
    char path[] = "/tmp/rankrun-test-XXXXXX";
    close(mkstemp(path));
    for (int run = 0; run < RUNS; run++)
        if (fork() == 0)
            _exit(store_fault(path, str_format("node%d", run), "run", clock_wall()));
    for (int status = 0; wait(&status) > 0;)
        assert_int_equal(status, 0);
    json_t *file = load_and_remove(path);
    assert_int_equal(json_array_size(json_object_get(file, "bad_hosts")), RUNS);
    json_decref(file);
}

RUN_TESTS(
    cmocka_unit_test(a_long_run_does_not_replace_a_later_fault_that_another_run_has_met),
    cmocka_unit_test(runs_that_store_at_once_lose_no_host),
    cmocka_unit_test(one_bad_host_is_named_wherever_it_stands_among_any_number),
    cmocka_unit_test(few_hosts_other_models_and_two_bad_ones_mislead_nobody),
    cmocka_unit_test(a_lost_gpu_and_a_port_that_went_down_fail_the_gate),
    cmocka_unit_test(the_deep_check_runs_before_restarts_are_used_up_and_not_after_every_failure),
    cmocka_unit_test(a_caller_of_another_release_or_size_does_not_fit))
