#include "unit.h"

#include "job/bounds.h"
#include "output/log_index.h"
#include "runs/log_order.h"

#include <inttypes.h>

static char *list_stretches(const char *index)
{
    struct log_order order = {0};
    log_order_grow(&order, 2);
    struct buffer text = {0};
    for (; *index; index++)
        log_order_add(&order, index, 1);
    log_order_arrange(&order);
    for (const struct log_stretch *own = order.stretches; own < order.stretches + order.count;
         own++) {
        if (own->rank == NO_RANK)
            buffer_printf(&text, "attempt %u, ", own->attempt);
        else
            buffer_printf(&text, "%u to %" PRId64 ", ", own->rank, (int64_t)own->end);
    }
    log_order_free(&order);
    return buffer_take(&text);
}

TEST(late_marks_find_their_places_and_odd_lines_are_passed_over)
{
    assert_text(list_stretches("attempt 0 90\n100 0 0\n300 0 20\n200 1 0\nnew kind\n5 9 0\n"
                               "attempt 1 40\n50 1 7\n60 0"),
                "attempt 0, 0 to 20, 1 to 7, 0 to -1, attempt 1, 1 to -1, ");
}

TEST(a_cut_moves_the_marks_behind_it)
{
    const struct log_gap gaps[] = {{100, 10, 1000}, {500, 10, 50}};
    static const uint64_t cases[][3] = {
        {0, 80, 80}, {0, 600, 110}, {0, 1150, 160}, {300, 450, 450}, {300, 600, 560}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct log_stretch stretch = {.earlier_size = cases[i][0], .end = cases[i][1]};
        assert_int_equal(log_stretch_find_end(&stretch, gaps, 2), cases[i][2]);
    }
}

TEST(a_month_of_output_has_a_bounded_index_whose_end_is_exact)
{
    enum { RANKS = 4 };
    struct log_index index = {0};
    millis marked[RANKS] = {0};
    millis start = 20000 * DAY;
    uint64_t offset = 0;
    for (millis time = start; time < start + (30 * DAY); time += SECOND, offset += 80) {
        index.out.length = 0;
        for (uint32_t rank = 0; rank < RANKS; rank++)
            log_index_note_output(&index, (struct log_mark){time + rank, offset, rank},
                                  &marked[rank]);
    }
    assert_in_range(index.size, 0, 40 << 20);
    log_index_end_attempt(&index);
    for (uint32_t rank = 0; rank < RANKS; rank++) {
        char *line = str_format("%" PRId64 " %u %" PRIu64 "\n", start + (30 * DAY) - SECOND + rank,
                                rank, offset - 80);
        assert_non_null(strstr(buffer_text(&index.out), line));
        free(line);
    }
    log_index_free(&index);
}

RUN_TESTS(cmocka_unit_test(late_marks_find_their_places_and_odd_lines_are_passed_over),
          cmocka_unit_test(a_cut_moves_the_marks_behind_it),
          cmocka_unit_test(a_month_of_output_has_a_bounded_index_whose_end_is_exact))
