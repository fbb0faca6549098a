#include "unit.h"

#include "runs/top_screen.h"

static json_t *make_table(int count, int ranks_each, int odd_count)
{
    json_t *rows = json_array();
    for (int i = 0; i < count && i < 128; i++)
        json_array_append_new(
            rows, json_pack("{s:i, s:i, s:o, s:i, s:i, s:s*}", "rank",
                            (9000 + i) * ranks_each % 10000, "rank_count", ranks_each, "host",
                            json_sprintf("a-very-long-name-of-gpu-node-%04d.example.org", i),
                            "cpu_percent", 100 * ranks_each, "memory_mb", 40000 * ranks_each,
                            "note", i < odd_count ? "holds others up" : NULL));
    return json_pack("{s:i, s:i, s:o}", "count", count, "odd_count", odd_count, "rows", rows);
}

static json_t *make_state(void)
{
    json_t *points = json_array();
    for (int i = 1; i <= 300; i++)
        json_array_append_new(points, json_pack("[i, i, f, f]", 1000 * i, i, 9.0 / i, 1e6));
    return json_pack("{s:s, s:{s:s, s:[{s:s}]}, s:{s:i, s:f}, s:{s:s, s:o}, s:o, s:o}", "phase",
                     "running", "health", "state", "progressing", "stragglers", "message",
                     "rank 9000 is slow \033[2J\nreally", "metrics", "step", 300, "loss", 0.03,
                     "curve", "unit", "tokens/s", "points", points, "ranks",
                     make_table(10000, 1, 2), "hosts", make_table(1250, 8, 1));
}

static char *compose(unsigned columns, unsigned rows, bool has_unicode)
{
    json_t *state = make_state();
    struct strv lines = {0};
    top_screen_compose(&(struct top_view){"run 1", "", state, 1, columns, rows, has_unicode},
                       &lines);
    assert_in_range(lines.count, 1, rows);
    for (size_t i = 0; i < lines.count; i++) {
        size_t width = 0;
        for (const unsigned char *at = (const unsigned char *)lines.items[i]; *at; at++) {
            assert_true(*at >= ' ' && (has_unicode || *at < 0x80));
            width += (*at & 0xc0) != 0x80;
        }
        assert_in_range(width, 0, columns);
    }
    char *text = strv_join(&lines, "\n");
    strv_free(&lines);
    json_decref(state);
    return text;
}

TEST(ten_thousand_ranks_fit_80_columns_with_the_odd_ones_first)
{
    char *text = compose(80, 24, false);
    assert_holds(
        text, "10000 ranks on 1250 hosts, progressing\nstep 300, loss 0.03\n! rank 9000 is slow");
    assert_holds(text, "tokens/s, over 5m");
    assert_holds(text, "NOTE\n9000 ");
    assert_holds(text, "gpu-node-0001   100%    40 GB    -       -  holds others up\n2000-2007 ");
    assert_holds(text, " more hosts, none of them odd");
    free(text);
}

TEST(any_size_of_terminal_is_kept_to)
{
    for (unsigned columns = 1; columns < 200; columns += 7)
        for (unsigned rows = 1; rows < 200; rows += 1 + (rows / 4))
            free(compose(columns, rows, columns % 2));
}

RUN_TESTS(cmocka_unit_test(ten_thousand_ranks_fit_80_columns_with_the_odd_ones_first),
          cmocka_unit_test(any_size_of_terminal_is_kept_to))
