#include "unit.h"

#include "base/file.h"
#include "diagnose/rank_snapshots.h"
#include "diagnose/stacks.h"
#include "machine/memory.h"
#include "supervise/blame.h"
#include "supervise/recovery.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/wait.h>

/* A letter for each rank: w and v wait in two collectives, a and b are at two lines of their own, T
 * is stopped, ? unheard and e ended. */
static size_t find_suspect(const char *letters)
{
    static const char bearings[] = "?T e";
    size_t count = strlen(letters);
    struct rank_snapshot *snapshots = mem_array(count, sizeof *snapshots);
    for (size_t i = 0; i < count; i++) {
        const char *odd = strchr(bearings, letters[i]);
        snapshots[i].liveness = odd ? (enum liveness)(odd - bearings) : LIVENESS_ALIVE;
        if (strchr("wv", letters[i]))
            strv_add(&snapshots[i].view.frames,
                     "/x/site-packages/torch/distributed/c10d.py:1 in barrier");
        if (!odd)
            strv_printf(&snapshots[i].view.frames, "train.py:%d in main", letters[i]);
    }
    rank_snapshots_describe(snapshots, count);
    size_t suspect = rank_snapshots_find_suspect(snapshots, count);
    rank_snapshots_free(snapshots, count);
    return suspect;
}

TEST(the_suspect_is_the_rank_that_the_others_wait_for)
{
    assert_int_equal(find_suspect("wa"), 1);
    assert_int_equal(find_suspect("vwwaa"), 3);
    assert_int_equal(find_suspect("wwvw"), 2);
    assert_int_equal(find_suspect("aaba"), 2);
    assert_int_equal(find_suspect("wwew"), 2);
    assert_int_equal(find_suspect("ewwa"), 3);
    assert_int_equal(find_suspect("awTTT"), 2);
    assert_int_equal(find_suspect("aT??"), 2);
    assert_int_equal(find_suspect("aabb"), SIZE_MAX);
    assert_int_equal(find_suspect("wwww"), SIZE_MAX);
}

TEST(the_last_thread_of_a_dump_is_the_main_one)
{
    struct strv frames = {0};
    stacks_read_faulthandler(
        "  File \"old.py\", line 1, in caught\nFatal Python error: Aborted\n\nThread 0x2 (most "
        "recent call first):\n  File \"a.py\", line 2 in pin\n\n"
        "Current thread 0x1 (most recent call first):\n  File \"/usr/lib/python3/queue.py\", line "
        "3 in get\n  File \"my train.py\", line 4 in <module>\n\nExtension modules: a\n",
        &frames);
    assert_text(stacks_summarise(&frames), "in get, called at my train.py:4 in <module>");
    strv_free(&frames);
}

TEST(under_mpi_a_crash_may_follow_from_a_silent_exit_but_not_from_mpis_own_error)
{
    struct rank_state ranks[] = {{.order = 1, .end.wait_status = SIGSEGV},
                                 {.order = 2, .end.wait_status = W_EXITCODE(7, 0)}};
    struct launch_state launch = {.ranks = ranks, .rank_count = 2, .has_launcher = true};
    struct attempt_state run = {&launch, 1, {.kind = FAILURE_RANK}, 0};
    assert_int_equal(outcome_classify(&run).exit_code, 7);
    ranks[1].end.signature = 1;
    assert_int_equal(outcome_classify(&run).rank, 0);
}

TEST(backing_off_ends_with_a_long_attempt_and_has_a_ceiling)
{
    struct job job = {
        .restarts = 100, .restart_delay = SECOND, .grace = 30 * SECOND, .lost_timeout = MINUTE};
    struct recovery recovery = {.job = &job};
    struct next_step step = {0};
    for (int i = 0; i < 80; i++)
        step = recovery_after_failure(&recovery, (struct attempt_failure){0}, 0);
    assert_true(step.goes_on && step.delay == 5 * MINUTE && !step.suspects_host);
    step =
        recovery_after_failure(&recovery, (struct attempt_failure){.uptime = HOUR, .host = "a"}, 0);
    assert_true(step.delay == 0 && !step.suspects_host);
    step =
        recovery_after_failure(&recovery, (struct attempt_failure){.uptime = HOUR, .host = "a"}, 0);
    assert_true(step.suspects_host);
    for (int i = 0; i < 4; i++) {
        struct attempt_failure failure = {
            .host = i % 2 ? "a" : "b", .explanation = EXPLAINED_WEAKLY, .has_advanced = true};
        step = recovery_after_failure(&recovery, failure, 0);
        assert_true(step.goes_on && step.delay == 0 && !step.checks_hosts);
    }
    recovery_free(&recovery);
}

static void put(const char *root, const char *directory, const char *name, const char *text)
{
    char *path = str_format("%s/%s", root, directory);
    path_make_directories(path, 0700);
    str_replace(&path, path_join(path, name));
    file_replace(path, text, strlen(text));
    free(path);
}

static int remove_entry(const char *path, const struct stat *info __attribute__((unused)),
                        int kind __attribute__((unused)), struct FTW *place __attribute__((unused)))
{
    return remove(path);
}

/* These files stand in for a kernel with the second version of cgroups. */
TEST(kills_are_the_own_cgroups_and_the_limit_the_tightest_above_it)
{
    char root[] = "/tmp/rankrun-test-XXXXXX";
    assert_non_null(mkdtemp(root));
    put(root, "proc/self", "cgroup", "0::/job/step\n");
    put(root, "proc", "vmstat", "a 1\noom_kill 9\n");
    struct memory_record record = memory_read(root, true);
    assert_true(record.kills == 9 && !record.is_own && record.limit == 0);
    put(root, "sys/fs/cgroup/job/step", "memory.events", "oom 5\noom_kill 2\noom_group_kill 0\n");
    put(root, "sys/fs/cgroup/job/step", "memory.max", "max\n");
    put(root, "sys/fs/cgroup/job", "memory.events", "oom 5\noom_kill 3\n");
    put(root, "sys/fs/cgroup/job", "memory.max", "1000\n");
    put(root, "sys/fs/cgroup/job", "memory.peak", "999\n");
    record = memory_read(root, true);
    assert_true(record.kills == 2 && record.is_own && record.limit == 1000 && record.peak == 999);
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

RUN_TESTS(
    cmocka_unit_test(under_mpi_a_crash_may_follow_from_a_silent_exit_but_not_from_mpis_own_error),
    cmocka_unit_test(the_suspect_is_the_rank_that_the_others_wait_for),
    cmocka_unit_test(the_last_thread_of_a_dump_is_the_main_one),
    cmocka_unit_test(backing_off_ends_with_a_long_attempt_and_has_a_ceiling),
    cmocka_unit_test(kills_are_the_own_cgroups_and_the_limit_the_tightest_above_it))
