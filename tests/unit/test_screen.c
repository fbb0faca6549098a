#include "unit.h"

#include "output/screen.h"

/* Each step is a source's digit and its bytes, "." for a refresh, or "+" for a bar's interval.
 * Source 0 may prompt. */
static char *play(const char *const *steps)
{
    struct screen screen = {.bar_interval = SECOND, .time = DAY};
    struct source sources[] = {{.label = "A ", .may_prompt = true}, {.label = "B "}};
    for (; *steps; steps++) {
        if (**steps == '.')
            screen_refresh(&screen);
        else if (**steps == '+')
            screen_set_time(&screen, screen.time + SECOND);
        else
            screen_add(&screen, &sources[**steps - '0'], *steps + 1, strlen(*steps + 1));
    }
    screen_flush(&screen);
    char *out = buffer_take(&screen.out);
    screen_free(&screen);
    buffer_free(&sources[0].held);
    buffer_free(&sources[1].held);
    return out;
}

#define PLAY(...) play((const char *const[]){__VA_ARGS__, NULL})

TEST(half_lines_wait_for_their_ends)
{
    assert_text(PLAY("0one", ".", "1two\n", "0 more\n\nlast"), "B two\nA one more\nA \nA last\n");
}

TEST(off_a_terminal_a_bar_gets_a_line_now_and_then)
{
    assert_text(PLAY("0\r1%", ".", "1news\n", "0\r2%", ".", "0\r3%", "+", ".", ".", "0\r4%", "0\n"),
                "A 1%\nB news\nA 3%\nA 4%\n");
    assert_text(PLAY("01%\r", ".", "02%\r", ".", "03%\n"), "A 1%\r\nA 3%\n");
    assert_text(PLAY("0\r1%", ".", "0\n"), "A 1%\n");
}

TEST(text_around_a_bar_is_not_lost)
{
    assert_text(PLAY("0loading...", "0\r1%\r2%", "0Traceback\n"), "A loading...\nA 2%Traceback\n");
    assert_text(PLAY("0\r1%\r  \rnews\n\r2%\r  \r"), "A news\n");
}

/* With work that grew as the square of its length, this would never end. */
TEST(a_long_run_of_redrawn_text_is_two_lines)
{
    struct buffer step = {0};
    buffer_add_text(&step, "0");
    for (size_t i = 0; i < 4000000; i++)
        buffer_add_text(&step, "x\r");
    assert_text(PLAY(buffer_text(&step)), "A x\nA x\r\n");
    buffer_free(&step);
}

TEST(nested_bars_take_turns_on_one_row)
{
    assert_text(PLAY("0\rout\n\r1\033[A", "0\n", "02\033[A\n3\n"), "A out\nA 3\n");
    assert_text(PLAY("0no bar \033[A\n"), "A no bar \033[A\n");
}

TEST(crlf_is_one_line_ending_even_when_split)
{
    assert_text(PLAY("0a\r\nb\r", ".", "0\nc\r", "0\n"), "A a\r\nA b\r\nA c\r\n");
}

TEST(a_prompt_shows_at_once_and_its_line_still_comes_whole)
{
    assert_text(PLAY("0(Pdb) ", ".", "042\n"), "A (Pdb) 42\n");
    assert_text(PLAY("0loss: ", ".", "1x\n", "00.5\n"), "A loss: \nB x\nA loss: 0.5\n");
    assert_text(PLAY("1loss: ", ".", "0x\n", "10.5\n"), "A x\nB loss: 0.5\n");
}

TEST(an_endless_line_is_not_hoarded)
{
    static char piece[1 << 16];
    memset(piece, 'x', sizeof piece);
    struct screen screen = {0};
    struct source source = {.label = "A "};
    size_t total = 0;
    for (; total < (size_t)SCREEN_LONGEST_LINE * 3; total += sizeof piece) {
        screen_add(&screen, &source, piece, sizeof piece);
        assert_true(source.held.length <= SCREEN_LONGEST_LINE);
    }
    screen_flush(&screen);
    assert_int_equal(screen.out.length, strlen("A ") + total + 1);
    screen_free(&screen);
    buffer_free(&source.held);
}

TEST(property_every_source_can_be_read_back_from_the_lines)
{
    for (int round = 0; round < 500; round++) {
        struct screen screen = {0};
        struct source sources[] = {{.label = "0"}, {.label = "1"}, {.label = "2"}};
        struct buffer sent[3] = {{0}};
        struct buffer seen[3] = {{0}};
        for (int step = 0; step < 63; step++) {
            char bytes[8] = "\n";
            size_t source = step < 60 ? below(3) : (size_t)step - 60;
            size_t length = step < 60 ? 1 + below(sizeof bytes) : 1;
            for (size_t i = 0; step < 60 && i < length; i++)
                bytes[i] = "ab \n\0\xff"[below(6)];
            buffer_add(&sent[source], bytes, length);
            screen_add(&screen, &sources[source], bytes, length);
            if (below(4) == 0)
                screen_refresh(&screen);
        }
        for (const char *at = screen.out.data, *end; at < screen.out.data + screen.out.length;
             at = end + 1) {
            end = rawmemchr(at, '\n');
            buffer_add(&seen[(*at - '0') % 3], at + 1, (size_t)(end - at));
        }
        screen_free(&screen);
        for (size_t i = 0; i < 3; i++) {
            assert_int_equal(seen[i].length, sent[i].length);
            assert_memory_equal(seen[i].data, sent[i].data, sent[i].length);
            buffer_free(&seen[i]);
            buffer_free(&sent[i]);
            buffer_free(&sources[i].held);
        }
    }
}

RUN_TESTS(cmocka_unit_test(a_long_run_of_redrawn_text_is_two_lines),
          cmocka_unit_test(half_lines_wait_for_their_ends),
          cmocka_unit_test(off_a_terminal_a_bar_gets_a_line_now_and_then),
          cmocka_unit_test(text_around_a_bar_is_not_lost),
          cmocka_unit_test(nested_bars_take_turns_on_one_row),
          cmocka_unit_test(crlf_is_one_line_ending_even_when_split),
          cmocka_unit_test(a_prompt_shows_at_once_and_its_line_still_comes_whole),
          cmocka_unit_test(an_endless_line_is_not_hoarded),
          cmocka_unit_test(property_every_source_can_be_read_back_from_the_lines))
