#include "unit.h"

#include "output/metrics_text.h"

static void work(struct time_account *account, millis from, millis to)
{
    for (millis now = from; now <= to; now += 10)
        time_account_note_work(account, now);
}

static void assert_shares(struct time_shares shares, millis starting, millis running, millis lost)
{
    assert_int_equal(shares.starting, starting);
    assert_int_equal(shares.running, running);
    assert_int_equal(shares.lost, lost);
}

TEST(a_fault_costs_from_its_last_progress_to_the_next_first)
{
    struct time_account account = {.settled_until = 100};
    time_account_note_start(&account, 110);
    work(&account, 150, 500);
    time_account_note_output(&account, 790); /* the traceback of a timeout */
    time_account_note_interruption(&account, 800, false);
    work(&account, 810, 810);
    time_account_settle_fault(&account, 820);
    assert_shares(time_account_read(&account, 830), 50, 350, 330);
    time_account_note_start(&account, 840);
    work(&account, 900, 1000);
    assert_shares(time_account_read(&account, 1010), 50, 460, 400);
    assert_shares(time_account_read_after_fault(&account, 1010), 50, 450, 410);
}

TEST(a_program_that_shows_no_work_runs_until_it_fails_or_falls_silent)
{
    struct time_account account = {.settled_until = 100};
    time_account_note_start(&account, 110);
    time_account_note_output(&account, 200);
    struct time_account hung = account;
    time_account_note_interruption(&account, 800, false);
    assert_shares(time_account_read_after_fault(&account, 810), 10, 690, 10);
    time_account_note_interruption(&hung, 800, true);
    assert_shares(time_account_read_after_fault(&hung, 810), 10, 90, 610);
}

TEST(a_stall_is_lost_unless_the_work_goes_on)
{
    struct time_account account = {.settled_until = 100};
    time_account_note_start(&account, 110);
    work(&account, 150, 500);
    time_account_note_stall(&account);
    assert_shares(time_account_read(&account, 900), 50, 350, 400);
    work(&account, 900, 900);
    assert_shares(time_account_read(&account, 910), 50, 760, 0);
}

TEST(the_last_line)
{
    struct time_shares shares = {2 * HOUR, 48 * MINUTE, (31 * HOUR) - (52 * MINUTE), 4 * MINUTE};
    assert_text(metrics_text_of_time(shares, 3),
                "productive for 97.2% of 31h00m; 2 restarts cost 4m; 2h00m in the queue besides");
}

RUN_TESTS(cmocka_unit_test(a_fault_costs_from_its_last_progress_to_the_next_first),
          cmocka_unit_test(a_program_that_shows_no_work_runs_until_it_fails_or_falls_silent),
          cmocka_unit_test(a_stall_is_lost_unless_the_work_goes_on),
          cmocka_unit_test(the_last_line))
