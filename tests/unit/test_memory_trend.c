#include "unit.h"

#include "base/file.h"
#include "diagnose/memory_trend.h"
#include "machine/cgroup.h"
#include "machine/memory.h"

#include <ftw.h>
#include <stdio.h>

#define MB ((uint64_t)1000 * 1000)
#define LIMIT (64000 * MB)

/* Returns when it first warns, or NEVER. */
static millis watch(uint64_t (*use)(millis now), millis length, bool is_training,
                    struct growth *growth)
{
    struct memory_trend trend = {0};
    for (millis now = 0; now < length; now += 2 * SECOND) {
        uint64_t bytes = use(now);
        memory_trend_add(&trend, now, bytes);
        *growth = memory_trend_project(&trend, LIMIT - bytes, is_training);
        if (growth->bytes_per_second > 0)
            return now;
    }
    return NEVER;
}

static uint64_t leak_fast(millis now)
{
    return (uint64_t)now * MB / 10;
}

/* It begins after a day, and would take ten more. Steps and epochs swing by far more. */
static uint64_t leak_slowly(millis now)
{
    return ((uint64_t)max_millis(now - DAY, 0) * 70) + (below(500) * MB) +
           ((uint64_t)now % (20 * MINUTE) * 2000);
}

static uint64_t swing(millis now)
{
    return (4000 * MB) + (below(2000) * MB) + ((uint64_t)now % MINUTE * 1000);
}

static uint64_t level_off(millis now)
{
    return 40000 * MB * (uint64_t)now / (uint64_t)(now + (10 * SECOND));
}

TEST(a_fast_leak_is_seen_within_a_minute)
{
    struct growth growth;
    millis warned = watch(leak_fast, HOUR, true, &growth);
    assert_in_range(warned, 20 * SECOND, 40 * SECOND);
    assert_in_range(growth.bytes_per_second, 99 * MB, 101 * MB);
    assert_in_range(warned + growth.time_left, 639 * SECOND, 641 * SECOND);
}

TEST(loading_data_gets_the_benefit_of_the_doubt)
{
    struct growth growth;
    assert_in_range(watch(leak_fast, HOUR, false, &growth), 2 * MINUTE, 6 * MINUTE);
}

TEST(a_slow_leak_is_seen_days_ahead)
{
    struct growth growth;
    assert_in_range(watch(leak_slowly, 10 * DAY, true, &growth), DAY, 3 * DAY);
    assert_in_range(growth.time_left, 5 * DAY, 15 * DAY);
}

TEST(a_month_of_swings_and_a_warming_cache_draw_no_warning)
{
    struct growth growth;
    assert_true(watch(level_off, DAY, true, &growth) == NEVER);
    assert_true(watch(swing, 30 * DAY, true, &growth) == NEVER);
}

static void write_file(const char *root, const char *name, const char *text)
{
    char *path = path_join(root, name);
    path_make_parent(path, PRIVATE_DIRECTORY);
    assert_int_equal(file_replace(path, text, strlen(text)), 0);
    free(path);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info;
    (void)kind;
    (void)place;
    return remove(path);
}

TEST(the_tightest_limit_counts_and_the_page_cache_does_not)
{
    char root[] = "/tmp/rankrun-test-XXXXXX";
    assert_non_null(mkdtemp(root));
    write_file(root, "proc/meminfo", "MemTotal: 1000 kB\nMemAvailable: 500 kB\n");
    write_file(root, "proc/self/cgroup", "0::/job/step\n");
    assert_int_equal(memory_read_room(root).bytes, 500 * 1024);
    write_file(root, "sys/fs/cgroup/job/step/memory.max", "max\n");
    write_file(root, "sys/fs/cgroup/job/memory.max", "9000\n");
    write_file(root, "sys/fs/cgroup/job/memory.stat",
               "anon 3000\nfile 5000\nshmem 1000\ninactive_anon 7\n");
    write_file(root, "sys/fs/cgroup/job/cpu.stat", "nr_throttled 3\nthrottled_usec 250000\n");
    struct memory_room room = memory_read_room(root);
    assert_true(room.is_of_cgroup && room.bytes == 5000 && room.used == 4000);
    assert_int_equal(cgroup_throttled_time(root), 250);
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

TEST(the_cgroup_of_a_container_counts_once)
{
    char root[] = "/tmp/rankrun-test-XXXXXX";
    assert_non_null(mkdtemp(root));
    write_file(root, "proc/self/cgroup", "0::/\n");
    write_file(root, "sys/fs/cgroup/cpu.stat", "nr_throttled 3\nthrottled_usec 250000\n");
    assert_int_equal(cgroup_throttled_time(root), 250);
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

TEST(a_barrier_at_the_start_is_no_training)
{
    struct training_signs signs = {0};
    for (millis now = SECOND; now < 30 * SECOND; now += SECOND)
        assert_false(training_signs_add(&signs, now < 9 * SECOND ? SECOND : 9 * SECOND, now));
    for (millis now = 30 * SECOND; now < 40 * SECOND; now += SECOND)
        assert_int_equal(training_signs_add(&signs, now, now), now >= 32 * SECOND);
    assert_false(training_signs_add(&signs, 39 * SECOND, HOUR));
}

RUN_TESTS(cmocka_unit_test(the_cgroup_of_a_container_counts_once),
          cmocka_unit_test(a_barrier_at_the_start_is_no_training),
          cmocka_unit_test(a_fast_leak_is_seen_within_a_minute),
          cmocka_unit_test(loading_data_gets_the_benefit_of_the_doubt),
          cmocka_unit_test(a_slow_leak_is_seen_days_ahead),
          cmocka_unit_test(a_month_of_swings_and_a_warming_cache_draw_no_warning),
          cmocka_unit_test(the_tightest_limit_counts_and_the_page_cache_does_not))
