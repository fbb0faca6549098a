/* The lines are written for these tests, in the forms that the named programs print. */
#include "unit.h"

#include "metrics/curve.h"
#include "output/metrics_text.h"

#include <inttypes.h>
#include <math.h>

/* The lines come a second apart. */
static struct progress follow(const char *const *lines)
{
    struct progress_reader reader = {0};
    for (millis now = SECOND; *lines; lines++, now += SECOND)
        progress_reader_take(&reader, &(struct line){.text = *lines, .length = strlen(*lines)},
                             now);
    return reader.progress;
}

static char *describe(struct progress progress)
{
    struct buffer text = {0};
    if (progress.has_step)
        buffer_printf(&text, " step %" PRIu64, progress.step);
    if (progress.last_step)
        buffer_printf(&text, " of %" PRIu64, progress.last_step);
    if (progress.has_loss)
        buffer_printf(&text, " loss %g", progress.loss);
    if (progress.rate > 0)
        buffer_printf(&text, " %g %s", progress.rate, progress.unit);
    if (progress.seconds_left > 0)
        buffer_printf(&text, " left %.0f", progress.seconds_left);
    buffer_drop_front(&text, text.length > 0);
    return buffer_take(&text);
}

#define READS(expected, ...)                                                                       \
    assert_text(describe(follow((const char *const[]){__VA_ARGS__, NULL})), expected)

TEST(plain_lines)
{
    READS("step 7 loss 0.5", "step 7 loss 0.5");
    READS("step 30 loss -0.25 10 steps/s", "step=20, loss=1", "step=30, loss=-0.25");
    READS("step 20 of 120 loss 2 10 steps/s left 10", "Step 10/120 | Loss: 3",
          "Step 20/120 | Loss: 2");
    READS("step 1200 loss 0.3", "[x/test_a.py:4] step 1,200: loss tensor(0.3000, grad_fn=<Mean>)");
    READS("step 4 1 steps/s", "step 2", "step 3", "step 4");
    READS("loss 0.4", "loss: 0.5", "loss: 0.4");
    READS("step 2 loss 2.5 900 tokens/s", "step 2 loss 2.5 tok/s 900");
}

TEST(the_frameworks_lines)
{
    READS("step 5 loss 8.5 6405 tokens/s/device",
          "[titan] 2031-01-01 10:00:05,100 - root - INFO - step:  5  loss:  8.5  grad_norm:  1.2  "
          "memory: 50.00GiB(63.00%)  tps: 6,405  tflops: 370.00  mfu: 37.40%");
    READS("step 3 of 20 loss 7 128 samples/s left 8",
          " iteration 3/ 20 | elapsed time per iteration (ms): 500.0 | throughput per GPU "
          "(TFLOP/s/GPU): 350.0 | global batch size: 64 | lm loss: 7.000000E+00 | loss scale: 1.0 "
          "| number of skipped iterations: 0 | number of nan iterations: 0 |");
    READS("step 20 139 samples/s", "[INFO] [timer.py:1:stop] epoch=0/micro_step=80/global_step=20, "
                                   "RunningAvgSamplesPerSec=202.9, CurrSamplesPerSec=139.0");
    READS("step 10 loss 3 8 steps/s", "step 0: train loss 4.2, val loss 4.3",
          "iter 10: loss 3.0000, time 125.00ms, mfu 20.00%");
    READS("step 250 of 3000 4 steps/s left 688",
          "step:250/3000 val_loss:3.5 train_time:62500ms step_avg:250.00ms");
    READS("step 50 loss 6.5 2900 samples/s", "Train: 3 [  50/1251 (  4%)]  Loss: 6.5 (6.9)  Time: "
                                             "0.350s, 2900.00/s  (0.400s, 2560.00/s)  LR: 1.0e-05");
    READS(
        "step 50 loss 6 2 steps/s left 90000",
        "01/03 10:00:01 - mmengine - INFO - Epoch(train)  [2][ 50/1251]  lr: 1.0e-01  eta: 1 day, "
        "1:00:00  time: 0.5000  data_time: 0.01  memory: 1234  loss: 6.0  loss_cls: 4.0");
}

TEST(bars)
{
    READS("step 11 of 111 loss 1.5 9.5 it/s left 11", "  9%|▉ | 10/111 [00:01<00:09,  9.00it/s]",
          "{'loss': '1.5', 'grad_norm': '2.0', 'learning_rate': '1e-05', 'epoch': '1'}",
          " 10%|█ | 11/111 [00:01<00:09,  9.50it/s]", " 50%|█ | 2/4 [00:00<00:00, 90.00it/s]",
          "{'eval_loss': '9', 'eval_samples_per_second': '700', 'epoch': '1'}",
          "{'train_runtime': '9', 'train_samples_per_second': '32', 'train_loss': '2'}");
    READS("step 45 loss 0.3 0.5 it/s",
          "Epoch 0:  45%|█ | 45/100 [01:30<01:50,  2.00s/it, v_num=0, val_loss=9, train_loss=0.3]",
          "Validation DataLoader 0:  50%|█ | 5/10 [00:00<00:00, 50.00it/s]");
    READS("step 3 loss 2 1 it/s", "1|3|Loss: 2.0:   0%| | 3/1617 [00:03<30:00,  1.00it/s]");
}

TEST(a_bar_without_an_end_counts_in_any_unit)
{
    READS("step 120 12 it/s", "Training: 120it [00:10, 12.0it/s]");
    READS("step 120 12 it/s", "Training: | | 120/? [00:10<00:00, 12.0it/s]");
    READS("step 120 12 batch/s", "Training: 120batch [00:10, 12.0batch/s]");
    READS("step 120 0.5 batches/s", "Training: 120 batches [04:00, 2.00s/ batches]");
}

TEST(a_rounded_count_is_no_step)
{
    READS("120 it/s", "Training:  12%|# | 1.20k/10.0k [00:10<01:13, 120it/s]");
    READS("12000 it/s", "Training: 120kit [00:10, 12.0kit/s]");
}

TEST(what_is_unsure_is_left_out)
{
    READS("", "Namespace(lr=0.1, steps=1000, loss='mse', z_loss=0.0001, max_steps=5)");
    READS("", "z_loss: 0.0001", "z_loss: 0.0001", "best_loss: inf", "loss scale: 65536");
    READS("", "Step 3/10 : RUN pip install", "Step 4/10 : COPY . /app");
    READS("", "Test: [10/100] Loss 0.3 (0.4)", "Test: [20/100] Loss 0.2 (0.3)");
    READS("", "Validation | step 10 | loss 0.3", "eval loss 0.2", "val_loss: nan");
    READS("", " 50%|█ | 20/40 [00:01<00:01, 20.00it/s]",
          "Map: 75%|█ | 30/40 [00:01<00:01, 20.00 examples/s]");
    READS("", "5 packets transmitted, packet loss 3%", "Avg generation throughput: 31.0 tokens/s");
    READS("loss 0.5", "Train Epoch: 1 [640/60000 (1%)]\tLoss: 0.500000");
    READS("step 5 loss 1", "step 5 loss 1 time 80.2s");
    READS("step 100 loss 1", "Epoch [1/10], Step [100/600], Loss: 1.0");
}

TEST(a_bad_loss_is_seen_at_once)
{
    READS("step 9 loss nan", "step 9 loss nan");
    READS("step 9 loss inf", "step 9 | loss: inf");
    READS("loss nan", "{'loss': 0.0, 'grad_norm': nan, 'learning_rate': 1e-05, 'epoch': 0.1}");
    READS("loss 2", "{'loss': 2.0, 'grad_norm': nan, 'learning_rate': 1e-05, 'epoch': 0.1}");
}

TEST(the_rank_with_a_loss_leads)
{
    struct rank_progress first = {0, {.has_step = true, .has_loss = true, .loss = -1}};
    struct rank_progress last = {7, {.has_step = true, .has_loss = true, .loss = 2}};
    assert_true(rank_progress_leads(&last, &first));
    first.progress.loss = 2;
    assert_false(rank_progress_leads(&last, &first));
}

TEST(a_month_of_figures_keeps_its_shape_in_a_bounded_curve)
{
    static struct curve curve;
    static struct curve again;
    for (millis time = 0; time < 30 * DAY; time += SECOND)
        curve_add(&curve, DAY + time,
                  &(struct progress){
                      .has_loss = true, .loss = (double)time / DAY, .rate = 5, .unit = "it/s"});
    assert_in_range(curve.count, CURVE_MOST_POINTS / 3, CURVE_MOST_POINTS);
    for (size_t i = 1; i < curve.count; i++) {
        assert_in_range(curve.points[i].time - curve.points[i - 1].time, 1, 8 * HOUR);
        double off = curve.points[i].loss - ((double)(curve.points[i].time - DAY) / DAY);
        assert_true(off >= 0 && off < 0.2);
    }
    json_t *stored = curve_to_json(&curve);
    curve_from_json(&again, stored);
    assert_int_equal(again.count, curve.count);
    assert_true(isnan(again.points->step) && again.points->rate == 5);
    json_decref(stored);
}

TEST(figures_have_four_digits)
{
    assert_string_equal(metrics_text_of_figure(0.693147).text, "0.6931");
    assert_string_equal(metrics_text_of_figure(6403.5).text, "6404");
    assert_string_equal(metrics_text_of_figure(1497000).text, "1.497M");
}

RUN_TESTS(cmocka_unit_test(plain_lines), cmocka_unit_test(the_frameworks_lines),
          cmocka_unit_test(bars), cmocka_unit_test(a_bar_without_an_end_counts_in_any_unit),
          cmocka_unit_test(a_rounded_count_is_no_step),
          cmocka_unit_test(what_is_unsure_is_left_out),
          cmocka_unit_test(a_bad_loss_is_seen_at_once),
          cmocka_unit_test(the_rank_with_a_loss_leads),
          cmocka_unit_test(a_month_of_figures_keeps_its_shape_in_a_bounded_curve),
          cmocka_unit_test(figures_have_four_digits))
