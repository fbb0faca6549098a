/* Simulates data-parallel training: each step has a forward pass, and then buckets that are reduced
 * while the backward pass goes on. The ranks wait for each other only after the last bucket. */
#include "unit.h"

#include "diagnose/clock_offset.h"
#include "diagnose/slowness.h"
#include "diagnose/stragglers.h"

enum { RANKS = 4, SLOW_RANK = 2, KEPT = 512, MOST_COLLECTIVES = 1 << 16 };
#define ROUND (4 * MICROS_PER_SECOND)

struct training {
    micros step;
    unsigned buckets;
    double slowness;      /* of SLOW_RANK */
    unsigned noise;       /* in percent, for each rank and step */
    unsigned pause_every; /* so many steps, rank 0 alone pauses for three */
    micros clock_shift;   /* of the host of ranks 2 and 3, as the controller has left it */
    micros clock_error;
    bool has_durations; /* and then the CPUs, which run ahead, show no lag */
    millis slow_until;
    bool has_no_reason;
    bool take_turns; /* each step has one rank that is half a step late */
};

static micros arrived[RANKS][MOST_COLLECTIVES];

static micros run_step(const struct training *training, micros start, size_t first)
{
    micros end = 0;
    size_t late = training->take_turns ? below(RANKS) : RANKS;
    for (size_t rank = 0; rank < RANKS; rank++) {
        bool is_slow =
            rank == SLOW_RANK && (!training->slow_until || start / 1000 < training->slow_until);
        double length = (double)training->step * (1 + (is_slow ? training->slowness : 0) +
                                                  (below(training->noise + 1) / 100.0));
        length += rank == late ? (double)training->step / 2 : 0;
        bool pauses = rank == 0 && training->pause_every &&
                      first / training->buckets % training->pause_every == 0;
        for (size_t bucket = 1; bucket <= training->buckets; bucket++)
            arrived[rank][first + bucket - 1] =
                start + (pauses ? 3 * training->step : 0) +
                (micros)(length * (1 + (2.0 * (double)bucket / training->buckets)) / 3);
        end = max_micros(end, arrived[rank][first + training->buckets - 1]);
    }
    return end;
}

static struct timed_arrivals answer(const struct training *training, uint32_t rank, size_t count,
                                    micros now)
{
    size_t first = count - min_size(count, KEPT);
    struct timed_arrivals own = {{.rank = rank,
                                  .first = (uint32_t)first + 1,
                                  .now = now + (rank / 2 * training->clock_shift)},
                                 rank / 2,
                                 training->clock_error};
    for (size_t i = first; i < count; i++) {
        numbers_add(&own.arrivals.ages,
                    (uint32_t)(now - arrived[training->has_durations ? 0 : rank][i]));
        if (training->has_durations)
            numbers_add(&own.arrivals.durations,
                        (uint32_t)(arrived[0][i] + training->step - arrived[rank][i]));
    }
    return own;
}

/* Returns when the slow rank was first named, or NEVER. No other rank may ever be. */
static millis train(struct training training, millis length, struct rank_lag *lags)
{
    millis named = NEVER;
    size_t count = 0;
    for (size_t rank = 0; rank < RANKS; rank++) /* as if an earlier group had come far */
        lags[rank] = (struct rank_lag){.counted_through = 10 * MOST_COLLECTIVES};
    for (micros now = 0, round = ROUND; now / 1000 < length; round += ROUND) {
        for (; now < round && count + training.buckets < MOST_COLLECTIVES;
             count += training.buckets)
            now = run_step(&training, now, count);
        assert_true(now >= round);
        struct timed_arrivals answers[RANKS];
        for (uint32_t rank = 0; rank < RANKS; rank++)
            answers[rank] = answer(&training, rank, count, now);
        stragglers_take_round(lags, answers, RANKS, now / 1000);
        for (uint32_t rank = 0; rank < RANKS; rank++) {
            lags[rank].is_straggler |=
                rank_lag_is_certain(&lags[rank], !training.has_no_reason, now / 1000);
            assert_true(rank == SLOW_RANK || !lags[rank].is_straggler);
            arrivals_free(&answers[rank].arrivals);
        }
        named = lags[SLOW_RANK].is_straggler ? min_millis(named, now / 1000) : named;
    }
    return named;
}

#define STEP (MICROS_PER_SECOND / 10)

TEST(a_rank_that_is_a_tenth_slower_is_named_with_its_lag)
{
    static const unsigned buckets[] = {1, 3, 20, 60};
    struct rank_lag lags[RANKS];
    for (size_t i = 0; i < COUNT_OF(buckets); i++) {
        struct training training = {
            .step = STEP, .buckets = buckets[i], .slowness = 0.1, .noise = 10};
        assert_in_range(train(training, MINUTE, lags), 10 * SECOND, 40 * SECOND);
        assert_in_range(rank_lag_seconds(&lags[SLOW_RANK]) * 1000, 8, 12);
        assert_in_range(rank_lag_share(&lags[SLOW_RANK]) * 100, 7, 10);
        assert_int_not_equal(lags[SLOW_RANK].punctual_peer, SLOW_RANK);
    }
}

TEST(without_a_reason_it_takes_longer)
{
    struct rank_lag lags[RANKS];
    struct training training = {
        .step = STEP, .buckets = 2, .slowness = 0.1, .noise = 5, .has_no_reason = true};
    assert_in_range(train(training, MINUTE, lags), 40 * SECOND, MINUTE);
}

TEST(long_steps_are_judged_over_several_rounds)
{
    struct rank_lag lags[RANKS];
    struct training training = {.step = 50 * STEP, .buckets = 10, .slowness = 0.1, .noise = 2};
    assert_in_range(train(training, 5 * MINUTE, lags), 0, 90 * SECOND);
}

TEST(a_slow_gpu_shows_in_the_durations)
{
    struct rank_lag lags[RANKS];
    struct training training = {.step = STEP, .buckets = 4, .slowness = 0.1, .has_durations = true};
    assert_in_range(train(training, MINUTE, lags), 0, 30 * SECOND);
}

TEST(no_rank_of_a_healthy_job_is_named)
{
    const struct training trainings[] = {
        {.step = STEP, .buckets = 1, .noise = 40},
        {.step = STEP, .buckets = 1, .take_turns = true, .has_no_reason = true},
        {.step = STEP,
         .buckets = 1,
         .slowness = 0.2,
         .slow_until = 20 * SECOND,
         .has_no_reason = true},
        {.step = STEP, .buckets = 8, .slowness = 0.02, .noise = 5}, /* the buckets share one wait */
        {.step = STEP, .buckets = 2, .noise = 5, .pause_every = 200},
        {.step = STEP, .buckets = 2, .clock_shift = STEP / 5, .clock_error = STEP / 10},
    };
    struct rank_lag lags[RANKS];
    for (size_t i = 0; i < COUNT_OF(trainings); i++)
        assert_true(train(trainings[i], 10 * MINUTE, lags) == NEVER);
}

TEST(a_small_lag_is_not_profiled_for_ever)
{
    struct rank_lag lags[RANKS];
    struct training training = {.step = STEP, .buckets = 1, .slowness = 0.047};
    train(training, MINUTE / 2, lags);
    assert_true(rank_lag_is_suspect(&lags[SLOW_RANK], MINUTE / 2));
    assert_true(train(training, 3 * MINUTE, lags) == NEVER);
    assert_false(rank_lag_is_suspect(&lags[SLOW_RANK], 3 * MINUTE));
}

TEST(a_rank_that_keeps_up_again_is_cleared)
{
    struct rank_lag lags[RANKS];
    struct training training = {
        .step = STEP, .buckets = 1, .slowness = 0.3, .slow_until = 30 * SECOND};
    assert_in_range(train(training, MINUTE, lags), 0, 30 * SECOND);
    assert_false(lags[SLOW_RANK].is_straggler);
}

TEST(the_tightest_exchanges_bound_a_clock)
{
    struct clock_offset offset = {0};
    clock_offset_update(&offset, (struct clock_exchange){1000, 501100, 501200, 9000});
    clock_offset_update(&offset, (struct clock_exchange){10000, 518000, 518100, 18200});
    assert_int_equal(clock_offset_estimate(&offset), 500000);
    assert_int_equal(clock_offset_error(&offset), 100);
    clock_offset_update(&offset, (struct clock_exchange){20000, 20050, 20050, 20100});
    assert_int_equal(clock_offset_estimate(&offset), 0);
}

static void assert_reason(struct profile slow, const char *expected)
{
    struct profile punctual = {
        .span_ms = 10000, .core_wait_ms = 200, .samples = 500, .loader_samples = 10};
    slow.span_ms = punctual.span_ms;
    slow.samples = punctual.samples;
    char *reason = slowness_explain(&slow, &punctual, 0.1);
    assert_string_equal(reason ? reason : "", expected);
    free(reason);
}

TEST(a_reason_must_explain_the_lag)
{
    assert_reason((struct profile){.core_wait_ms = 1200},
                  "it waits for a core for 12% of the time");
    assert_reason((struct profile){.core_wait_ms = 1200, .throttled_ms = 1000},
                  "its cgroup is throttled by a limit on CPU time for 10% of the time");
    assert_reason((struct profile){.collecting_ms = 900},
                  "it is in Python's garbage collector for 9% of the time");
    assert_reason((struct profile){.loader_samples = 60, .io_samples = 50},
                  "it is in its data loader for 12% of the time");
    assert_reason((struct profile){.io_samples = 50}, "it waits for I/O for 10% of the time");
    assert_reason((struct profile){.slowed_device = (char[]){"by heat"}},
                  "its GPU is slowed by heat");
    assert_reason((struct profile){.places = {(char *[]){(char[]){"a.py:1"}}, 1},
                                   .place_samples = {(uint32_t[]){50}, 1}},
                  "it spends 10% more of the time at a.py:1 than a rank that is on time");
    assert_reason((struct profile){.core_wait_ms = 400, .loader_samples = 20}, "");
}

RUN_TESTS(cmocka_unit_test(a_rank_that_is_a_tenth_slower_is_named_with_its_lag),
          cmocka_unit_test(without_a_reason_it_takes_longer),
          cmocka_unit_test(a_small_lag_is_not_profiled_for_ever),
          cmocka_unit_test(long_steps_are_judged_over_several_rounds),
          cmocka_unit_test(a_slow_gpu_shows_in_the_durations),
          cmocka_unit_test(no_rank_of_a_healthy_job_is_named),
          cmocka_unit_test(a_rank_that_keeps_up_again_is_cleared),
          cmocka_unit_test(the_tightest_exchanges_bound_a_clock),
          cmocka_unit_test(a_reason_must_explain_the_lag))
