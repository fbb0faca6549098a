#include "unit.h"

#include "job/hostlist.h"
#include "plan/size.h"

struct sizing {
    const char *hosts;
    uint32_t ranks;
    uint32_t nodes;
    uint32_t per_node;
    const char *expected;
};

static char *count(const struct sizing *sizing)
{
    struct job job = {
        .ranks = sizing->ranks, .nodes = sizing->nodes, .ranks_per_node = sizing->per_node};
    struct hosts hosts = {0};
    struct error err;
    hostlist_parse(&hosts, sizing->hosts, NULL, &err);
    hosts_finish(&hosts, &err);
    uint32_t counts[8] = {0};
    struct buffer out = {0};
    if (size_choose_hosts(&job, &hosts, NULL, &err) < 0 ||
        size_count_ranks(&job, &hosts, (struct host_room[8]){{0}}, counts, &err) < 0)
        buffer_add_text(&out, err.text);
    else
        for (size_t i = 0; i < hosts.count; i++)
            buffer_printf(&out, "%s%u", hosts.items[i].name, counts[i]);
    hosts_free(&hosts);
    return buffer_take(&out);
}

TEST(ranks_follow_options_then_slots)
{
    static const struct sizing cases[] = {
        {"a,b", 0, 0, 0, "a1b1"},           {"a:8,b:2", 0, 0, 0, "a8b2"},
        {"a:2,b:3,c:3", 0, 0, 0, "a2b3c3"}, {"a:4,b:4", 6, 0, 0, "a4b2"},
        {"a:4,b:4", 3, 0, 0, "a3"},         {"a,b,c", 8, 0, 0, "a3b3c2"},
        {"a,b,c", 2, 0, 0, "a1b1"},         {"a,b:4,c", 7, 0, 0, "a2b4c1"},
        {"a:4,b:4,c:4", 0, 2, 0, "a4b4"},   {"a:4,b:4", 4, 2, 0, "a2b2"},
        {"a:4,b:1", 0, 0, 2, "a2b2"},       {"a,b,c", 4, 0, 2, "a2b2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_text(count(&cases[i]), cases[i].expected);
}

TEST(impossible_sizes_are_refused_with_both_numbers)
{
    static const struct sizing cases[] = {
        {"a:2,b:2", 5, 0, 0, "5 ranks, but there are only 4 slots"},
        {"a,b", 5, 0, 2, "5 ranks, but there are only 4 slots"},
        {"a,b", 0, 3, 0, "3 hosts, but the job has 2"},
        {"a,b", 1, 2, 0, "-n 1 is too few ranks for -N 2"},
        {"a,b", 3, 2, 2, "make 4 ranks, but -n says 3"},
        {"a:max_slots=2", 0, 0, 3, "3 ranks, but has max_slots=2"},
        {"a", 5000, 0, 0, "more than 4096"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *text = count(&cases[i]);
        assert_holds(text, cases[i].expected);
        free(text);
    }
}

RUN_TESTS(cmocka_unit_test(ranks_follow_options_then_slots),
          cmocka_unit_test(impossible_sizes_are_refused_with_both_numbers))
