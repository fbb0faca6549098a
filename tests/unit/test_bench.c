#include "unit.h"

#include "base/statistics.h"
#include "bench/sweep/cases.h"
#include "bench/sweep/schedule.h"
#include "bench/sweep/widest.h"
#include "metrics/lines.h"
#include "metrics/scan.h"

#include <math.h>
#include <stdio.h>

static int ascending(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

TEST(the_median_is_that_of_the_sorted_values)
{
    for (int round = 0; round < 2000; round++) {
        double values[40];
        size_t count = 1 + below(COUNT_OF(values));
        size_t kinds = 1 + below(50);
        for (size_t i = 0; i < count; i++)
            values[i] = below(kinds);
        double median = statistics_median(values, count);
        qsort(values, count, sizeof *values, ascending);
        assert_true(median == (values[(count - 1) / 2] + values[count / 2]) / 2);
    }
}

static struct summary draw(size_t count, double mean)
{
    double values[8];
    for (size_t i = 0; i < count; i++) {
        double noise = -6;
        for (int term = 0; term < 12; term++)
            noise += below(10000) / 1e4;
        values[i] = mean * (1 + (0.03 * noise));
    }
    return statistics_summarise(values, count);
}

TEST(the_interval_holds_the_true_ratio_as_often_as_it_says)
{
    enum { ROUNDS = 4000 };
    for (size_t count = 2; count <= 7; count++) {
        unsigned hits = 0;
        for (int round = 0; round < ROUNDS; round++) {
            struct summary top = draw(count, 300);
            struct summary bottom = draw(count, 100);
            struct interval interval = statistics_ratio_interval(&top, &bottom);
            hits += interval.low <= 3 && 3 <= interval.high;
        }
        assert_in_range(hits, ROUNDS * 94 / 100, ROUNDS * 995 / 1000);
    }
    struct summary single = draw(1, 1);
    assert_true(isnan(statistics_ratio_interval(&single, &single).low));
}

TEST(numbers_are_read_as_strtod_reads_them)
{
    for (int round = 0; round < 20000; round++) {
        char text[64];
        snprintf(text, sizeof text, below(4) ? "%.*f x" : "%.*e x", (int)below(12),
                 below(1U << 30) / (1.0 + below(100000)));
        const char *at = text;
        double number = 0;
        assert_true(scan_number(&at, &number));
        assert_true(number == strtod(text, NULL));
        assert_string_equal(at, " x");
    }
}

static void note_line(void *context, const struct line *line)
{
    buffer_printf(context, "%d<%s>", (int)line->rank, line->text);
}

TEST(lines_and_ranks_do_not_depend_on_how_the_bytes_arrive)
{
    static const char log[] =
        "[1,3]<stdout>:a\rb\r\n[default2]:\033[1mc\033[0m\n 12: d\n[node1:4] e\n"
        "Mon [5]<stderr>:f\n[12:30:45] g\n[Epoch 6] h\n[7] i";
    for (int round = 0; round < 200; round++) {
        struct buffer seen = {0};
        struct splitter *splitter = mem_array(1, sizeof *splitter);
        *splitter = (struct splitter){.take = note_line, .context = &seen, .may_have_labels = true};
        for (const char *at = log; *at;) {
            char *piece = str_slice(at, min_size(1 + below(9), strlen(at)));
            splitter_feed(splitter, piece, strlen(piece));
            at += strlen(piece);
            free(piece);
        }
        splitter_finish(splitter);
        assert_text(buffer_take(&seen),
                    "3<a>3<b>2<c>12<d>4<e>5<f>-1<[12:30:45] g>-1<[Epoch 6] h>7<i>");
        free(splitter);
    }
}

static char *list_cases(char *varied, char *chosen)
{
    struct cases cases;
    struct error err;
    struct buffer names = {0};
    assert_int_equal(cases_list(&(struct job_config){0}, &(struct strv){&varied, 1},
                                &(struct strv){&chosen, 1}, &cases, &err),
                     0);
    for (size_t i = 0; i < cases.count; i++)
        for (size_t item = 0; item < cases.items[i].count; item++)
            buffer_printf(&names, "%s%s", item ? " " : "|", cases.items[i].items[item]);
    cases_free(&cases);
    return buffer_take(&names);
}

TEST(a_value_may_hold_commas)
{
    assert_text(list_cases("devices=0,\"0,1\"", "a=\"x,\"\"b=\"\"\""),
                "|a=x,\"b=\" devices=0|a=x,\"b=\" devices=0,1");
    assert_text(list_cases("hosts=n[1,3],m", "devices=0,1, inter_op=2"),
                "|devices=0,1 inter-op=2 hosts=n[1,3]|devices=0,1 inter-op=2 hosts=m");
}

TEST(no_case_comes_earlier_on_average)
{
    size_t places[5] = {0};
    for (size_t i = 0; i < 4 * COUNT_OF(places); i++) {
        struct turn turn = schedule_turn(i, COUNT_OF(places));
        assert_int_equal(turn.repeat, (i / COUNT_OF(places)) + 1);
        places[turn.case_index] += i;
    }
    for (size_t i = 1; i < COUNT_OF(places); i++)
        assert_int_equal(places[i], places[0]);
}

TEST(the_time_left_goes_by_each_cases_own_pace)
{
    struct pace paces[] = {{2, 1, 10}, {1, 1, 50}, {3, 0, 0}};
    assert_int_equal(schedule_time_left(paces, 3, 1), 20 + 50 + 90 + 5);
    assert_true(schedule_time_left(paces + 2, 1, 1) == NEVER);
    assert_string_equal(duration_round(200 * MINUTE).text, "3h20m");
}

TEST(a_date_is_not_taken_for_a_time)
{
    assert_int_equal((int)scan_time_of_day("26/Dec/2024:08:37:07 a"), (8 * 3600) + (37 * 60) + 7);
    assert_int_equal((int)scan_time_of_day("2024/12/01:08:37:07 a"), (8 * 3600) + (37 * 60) + 7);
}

TEST(the_widest_job_holds_every_case)
{
    struct variant cases[] = {
        {.job = {.ranks = 16, .devices = "0,1,2,3", .accelerator = ACCELERATOR_AUTO}},
        {.job = {.nodes = 1,
                 .ranks = 2,
                 .spares = 1,
                 .devices = "1",
                 .accelerator = ACCELERATOR_AUTO}}};
    struct job widest;
    assert_int_equal(widest_job(cases, COUNT_OF(cases), &widest, &(struct error){0}), 0);
    assert_int_equal(widest.nodes * widest.ranks_per_node, 16);
    assert_string_equal(widest.devices, "0,1,2,3");
    assert_int_equal(widest.spares, 1);
}

RUN_TESTS(cmocka_unit_test(a_date_is_not_taken_for_a_time),
          cmocka_unit_test(the_widest_job_holds_every_case),
          cmocka_unit_test(the_median_is_that_of_the_sorted_values),
          cmocka_unit_test(the_interval_holds_the_true_ratio_as_often_as_it_says),
          cmocka_unit_test(numbers_are_read_as_strtod_reads_them),
          cmocka_unit_test(lines_and_ranks_do_not_depend_on_how_the_bytes_arrive),
          cmocka_unit_test(a_value_may_hold_commas),
          cmocka_unit_test(no_case_comes_earlier_on_average),
          cmocka_unit_test(the_time_left_goes_by_each_cases_own_pace))
