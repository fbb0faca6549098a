/* Errors, endpoints, the decoding of saved text, and the spool. */
#include "unit.h"

#include "base/address.h"
#include "base/error.h"
#include "base/spool.h"
#include "base/text_decode.h"

#include <signal.h>
#include <sys/resource.h>

TEST(an_error_keeps_its_fields_when_it_is_extended)
{
    struct error err;
    assert_int_equal(fail_with(127, &err, "%s is missing; install %s", "a; b", "it"), -1);
    error_locate(&err, (struct origin){"job.yaml", 3, 1});
    error_extend(&err, "role r: %s", err.text);
    assert_string_equal(err.text, "role r: job.yaml:3:1: a; b is missing; install it");
    assert_string_equal(err.remedy, "install it");
    assert_int_equal(error_exit_status(&err), 127);
    error_set(&err, "%s", err.text);
    assert_true(error_exit_status(&err) == 125 && !*err.remedy && !err.origin.file);
}

TEST(an_endpoint_without_a_port_keeps_the_port_that_was_given_apart)
{
    static const char *const cases[][3] = {
        {"a", "a", "1"},       {"a:2", "a", "2"},       {"fd00::1", "fd00::1", "1"},
        {"[::1]", "::1", "1"}, {"[::1]:2", "::1", "2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *endpoint = str_copy(cases[i][0]);
        const char *port = "1";
        assert_string_equal(address_split_endpoint(endpoint, &port), cases[i][1]);
        assert_non_null(port);
        assert_string_equal(port, cases[i][2]);
        free(endpoint);
    }
}

TEST(utf16_reads_alike_wherever_it_is_cut)
{
    /* "né" and a character beyond 16 bits, then half of one, and "x". */
    static const char saved[] = "\xff\xfen\0\xe9\0\x3d\xd8\x00\xde\x00\xdcx\0y";
    for (size_t cut = 2; cut < sizeof saved; cut++) {
        struct text_decoding decoding = {0};
        struct buffer whole = {0};
        for (int half = 0; half < 2; half++) {
            struct buffer piece = {0};
            buffer_add(&piece, saved + (half ? cut : 0), half ? sizeof saved - cut : cut);
            text_decode(&piece, &decoding);
            buffer_add(&whole, buffer_text(&piece), piece.length);
            buffer_free(&piece);
        }
        assert_text(buffer_take(&whole), "n\xc3\xa9\xf0\x9f\x98\x80xy");
    }
}

TEST(the_marks_of_joined_files_are_dropped)
{
    struct buffer text = {0};
    buffer_add_text(&text, "\xef\xbb\xbfone\n\xef\xbb\xbftwo\n");
    text_decode(&text, NULL);
    assert_text(buffer_take(&text), "one\ntwo\n");
}

TEST(property_a_spool_keeps_the_order_also_on_a_full_disk)
{
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){5000, usual.rlim_max});
    struct spool spool = {0};
    struct buffer added = {0};
    struct buffer taken = {0};
    unsigned times_full = 0;
    for (int step = 0; step < 5000; step++) {
        size_t before = added.length;
        for (uint32_t left = below(200); left; left--)
            buffer_printf(&added, "%d ", step);
        spool_add(&spool, buffer_text(&added) + before, added.length - before);
        times_full += spool_is_full(&spool);
        spool_take(&spool, below(1200), &taken);
    }
    while (spool_length(&spool))
        spool_take(&spool, 1000, &taken);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_true(times_full > 0);
    assert_text(buffer_take(&taken), buffer_text(&added));
    buffer_free(&added);
}

RUN_TESTS(cmocka_unit_test(an_error_keeps_its_fields_when_it_is_extended),
          cmocka_unit_test(an_endpoint_without_a_port_keeps_the_port_that_was_given_apart),
          cmocka_unit_test(utf16_reads_alike_wherever_it_is_cut),
          cmocka_unit_test(the_marks_of_joined_files_are_dropped),
          cmocka_unit_test(property_a_spool_keeps_the_order_also_on_a_full_disk))
