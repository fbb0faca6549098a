"""rankrun report gives the training's rate, or no figure."""

import json

import pytest


def read(site, lines, *options, name="a.log"):
    """Returns the figure and its unit, or why there is none."""
    (site.directory / name).write_text("".join(f"{line}\n" for line in lines))
    job = site.start("report", "--json", name, *options)
    job.process.wait()
    (case,) = json.loads(job.wait(job.process.returncode).out)["cases"]
    assert job.process.returncode == (0 if case["runs"] else 125)
    return (case["median"], case["unit"]) if case["runs"] else case["details"][0]["problem"]


def near(figure, unit):
    return (pytest.approx(figure, rel=0.02), unit)


def redrawing(title, count, length, seconds, rate, postfix=""):
    clock = f"{int(seconds) // 60:02}:{int(seconds) % 60:02}"
    head = f"{title}: " if title else ""
    tail = f"[{clock}<00:00, {rate:.2f}it/s{postfix}]"
    return f"{head}{100 * count // length:3}%|██  | {count}/{length} {tail}"


def bar(title, length, rate, postfix=""):
    return [redrawing(title, n, length, n / rate, rate, postfix) for n in range(1, length + 1)]


@pytest.mark.parametrize(
    "title",
    [
        "",
        "Listing shards",
        "Packing train dataset",
        "train: Scanning labels",
        "Epoch 2 [val]",
        "Running evaluation at step 7",
        "Predicting DataLoader 0",
        "Batches",
        "Class Images mAP50",
        "预处理",
    ],
)
def test_another_bar_is_never_the_figure(here, title):
    other = bar(title, 90, 500)
    assert "--metric REGEX" in read(here, [*other, "step 1 loss 2.0", "step 2 loss 1.9"])
    assert read(here, [*other, *bar("Epoch 1", 10, 4), *other]) == near(4, "it/s")


def test_what_shows_that_a_bar_trains(here):
    plain = bar("", 10, 4)
    for lines in (
        bar("Training", 10, 4),
        bar("", 10, 4, ", loss=0.3"),
        bar("epoch 3 loss=0.3 val_loss=0.4", 10, 4),
        bar("   3/100   2.5G   0.03   640", 10, 4),
        [*plain[:5], "{'loss': 0.3}", *plain[5:]],
    ):
        assert read(here, lines) == near(4, "it/s"), lines[0]
    assert "--reader tqdm" in read(here, [*plain[:5], "{'eval_loss': 0.3}", *plain[5:]])
    assert read(here, plain, "--reader", "tqdm") == near(4, "it/s")
    assert read(here, bar("Epochs", 10, 4)) == near(4, "epochs/s")
    rivals = bar("", 10, 4, ", loss=1") + bar("", 30, 20, ", loss=1")
    assert "either may be the training" in read(here, rivals)


def test_a_bar_without_a_title_that_a_loss_follows_in_each_epoch(here):
    train, other, loss = bar("", 10, 4), bar("", 30, 20), "Epoch 1, Loss: 0.3"
    for epoch in (
        [*train, train[-1], loss],
        [*train, loss, *other, "accuracy 0.9"],
        [*train, loss, *other, "Test loss: 0.4"],
        [*train, *bar("Validating", 30, 20), loss],
    ):
        assert read(here, [*bar("", 90, 500), *epoch * 3]) == near(4, "it/s"), epoch[-1]
    for lines in (
        [*other, loss],
        [loss, *other] * 3,
        [*other, loss, loss] * 3,
        [*train, *other, loss] * 3,
        [*other, "train_loss 0.3 val_loss 0.4"] * 3,
        [*bar("Batches", 30, 20), loss] * 3,
    ):
        assert "--reader tqdm" in read(here, lines), lines[-1]


def test_a_bar_of_averages_loses_its_warm_up_and_its_validation(here):
    """As Lightning draws it: 20 s to compile, 5 steps a second, and then 9 s of validation."""
    times = [(n, 20 + n / 5) for n in range(1, 101)] + [(100, 49)]
    lines = [redrawing("Epoch 0", n, 100, time, n / time) for n, time in times]
    assert read(here, lines) == near(5, "it/s")


def test_a_warm_up_of_several_steps_is_left_out(here):
    lines = [json.dumps({"tokens_per_sec": rate}) for rate in (1, 8, 5, *[100] * 7)]
    assert read(here, lines) == (100, "tokens/s")
    assert read(here, lines, "--skip", 2) == near(705 / 8, "tokens/s")


SO_FAR = [
    str({"loss": 1, "train_runtime": n, "train_tokens_per_second": 900 / n}) for n in (1, 2, 3)
]


def total(rate):
    return str({"train_runtime": 9, "train_samples_per_second": rate, "train_loss": 1})


def test_running_averages_are_not_averaged(here):
    assert read(here, [*SO_FAR, total(48)]) == (48, "samples/s")
    assert "running average" in read(here, SO_FAR)
    assert "several runs" in read(here, [total(48), total(480)])
    both = json.dumps({"avg_tokens_per_sec": 3, "tokens_per_sec": 7})
    assert read(here, [both] * 3) == (7, "tokens/s")


@pytest.mark.parametrize(
    ("record", "figure"),
    [
        ({"tokens/train_per_sec_per_gpu": "700"}, (2800, "tokens/s")),
        ({"images_per_gpu_per_sec": 700}, (2800, "images/s")),
        ({"throughput/device/samples_per_sec": 700}, (2800, "samples/s")),
        ({"tokens_per_second": "12,700"}, (12700, "tokens/s")),
        ({"tokens_per_second": "1.5k"}, (1500, "tokens/s")),
        ({"predict_samples_per_second": 9}, None),
        ({"generated_tokens_per_sec": 9}, None),
        ({"dataloader_samples_per_sec": 9}, None),
        ({"val_loss": 1, "samples_per_sec": 9}, None),
        ({"phase": "inference", "samples_per_sec": 9}, None),
    ],
    ids=str,
)
def test_what_a_key_means(here, record, figure):
    found = read(here, [json.dumps(record)] * 3, name="4gpu.log")
    assert found == figure if figure else "--metric REGEX" in found


def epochs(*bars):
    return [line for n, one in enumerate(bars, 1) for line in (f"Epoch {n}/{len(bars)}", one)]


@pytest.mark.parametrize(
    ("line", "figure"),
    [
        ("step: {0}  loss: 8.5  tps: 6,40{0}  tflops: 370.00  mfu: 37.40%", (6403.5, "tokens/s")),
        (
            "iteration {0}/ 20 | elapsed time per iteration (ms): 500.0 | global batch size: 64 |",
            (128, "samples/s"),
        ),
        ("step:{0}/30 val_loss:3.5 train_time:9.0s step_avg:15{0}.00ms", (155, "ms/step")),
        ("iter {0}: loss 3.2, time 15{0}.00ms, mfu 20%", (153.5, "ms/step")),
        ("Epoch {0}/9  ━━━━━━ 20/20 0:00:02 • 0:00:00 9.50it/s ", (9.5, "it/s")),
        ("INFO:root:Epoch[0] Batch[{0}]\tSpeed: 4.14 samples/sec", (4.14, "samples/s")),
    ],
)
def test_lines_with_a_step(here, line, figure):
    median, unit = read(here, map(line.format, range(1, 6)))
    assert (pytest.approx(median), unit) == figure


@pytest.mark.parametrize("figure", ["time 500.00ms", "9000 tokens/s", "99 samples/s"])
def test_the_clock_gives_samples_under_no_other_unit(here, figure):
    lines = [f"10:00:{step} iter {step}: loss 3.0, {figure}" for step in range(10, 30)]
    found = read(here, lines, "--method", "clock", "--batch", 8, name="2gpu.log")
    assert found == (16, "samples/s") if "samples" in figure else "another unit" in found


def test_a_figure_that_includes_validation_says_so(here):
    validated = epochs("40/40 [===] - 8s 200ms/step - loss: 1 - val_loss: 1")
    for lines in (validated, ["{'eval_runtime': 3}", total(48)], [total(48)]):
        read(here, lines)
        assert ("time of validation" in here.run("report", "a.log").out) == (len(lines) > 1)


def test_only_keras_epochs_count(here):
    fit = epochs(*[f"40/40 [===] - {n}s {n * 25}ms/step - loss: 1" for n in (30, 8, 8)])
    compiling = "1/1 [===] - 99s 99s/step - loss: 1"
    evaluating = "40/40 [===] - 1s 25ms/step - loss: 1"
    predicting = "900/900 [===] - 90s 100ms/step"
    assert read(here, [compiling, *fit, evaluating, predicting, predicting]) == (5, "steps/s")
    for lines in ([compiling], [evaluating], [predicting] * 3):
        assert "--reader keras" in read(here, lines)
    assert read(here, epochs("40/40 [===] - 70s 200ms/step - loss: 1")) == (5, "steps/s")


@pytest.mark.parametrize("stroke", ["━", "=", "━".encode().decode("cp437")])
def test_the_bar_of_keras_3_in_any_encoding(here, stroke):
    assert read(here, epochs(*[f"40/40 {stroke * 20} 8s 200ms/step - loss: 1"] * 3)) == (
        5,
        "steps/s",
    )


def test_an_old_keras_counts_samples(here):
    large = epochs(*["80000/80000 [===] - 4s - loss: 1"] * 2)
    small = epochs(*["800/800 [===] - 4s - loss: 1"] * 2)
    mislabelled = epochs(*["800/800 [===] - 4s 5ms/step - loss: 1"] * 2)
    assert read(here, large) == (20000, "samples/s")
    assert read(here, ["Train on 800 samples", *mislabelled]) == (200, "samples/s")
    assert "--unit samples/s" in read(here, small)
    assert read(here, small, "--unit", "samples/s") == (200, "samples/s")


def test_runs_that_were_appended_to_one_log_are_not_averaged(here):
    def speeds(first, rate):
        return [f"Epoch[{first + n}] Batch [9]\tSpeed: {rate} samples/sec" for n in range(4)]

    assert "several runs" in read(here, speeds(50, 30) + speeds(0, 10))
    assert "several runs" in read(here, speeds(0, 30) * 3 + speeds(0, 10))
    fast, slow = (epochs(*[f"40/40 [===] - {n}s {n * 25}ms/step - loss: 1"] * 3) for n in (4, 8))
    assert "several runs" in read(here, fast + slow)
    assert read(here, slow + slow) == (5, "steps/s")


def test_a_benchmark_that_does_not_train(here):
    lines = ["Mode:        forward only", "total images/sec: 900.5"]
    assert "does not train" in read(here, lines)
    assert read(here, lines, "--reader", "tf_cnn") == (900.5, "images/s")


@pytest.mark.parametrize(
    ("text", "metric", "figure"),
    [
        ("rate 7,250 mfu 3", r"rate ([\d.]+)", 7250),
        ("rate 1,007,250.5 tok/s", r"([\d.]+) tok/s", 1007250.5),
        ("rate 7_250", r"rate (\d+)", 7250),
        ("rate 7\u202f250", r"rate (\d+)", 7250),
        ("rate 7 250", r"rate ([\d ]+)", 7250),
        ("rate 1.2k", r"rate ([\d.]+)", 1200),
        ("rate 1.2Mtok/s", r"rate ([\d.]+)", 1.2e6),
        ("rate 1.2k", r"rate (\S+)", 1200),
        ("rate 1.2k", r"rate ([\d.]+)k", 1.2),
        ("rate 1.2MB/s", r"rate ([\d.]+)", 1.2),
        ("rate 1e3", r"rate ([\d.]+)", 1000),
        ("rate 2.5e-02 it/s", r"([\d.]+) it/s", 0.025),
        ("rate 0.75", r"rate (\d+)", 0.75),
        ("rate 123.5", r".*(\d+\.\d+)", 123.5),
        ("rate 12,5", r"rate ([\d.,]+)", 12.5),
        ("rate 1.250,5", r"rate ([\d.,]+)", 1250.5),
        ("rate 12, loss 3", r"rate (\d+)", 12),
        ("7,250,300", r"^\d+,(\d+),", 250),
        ("rate 12,5", r"rate ([\d.]+)", "decimal comma"),
        ("rate 7 250", r"rate ([\d.]+)", "stops at the space"),
        ("rate 12,5\nrate 1,250", r"rate ([\d.,]+)", "in one form"),
        ("took 950ms\ntook 1.2s", r"took ([\d.]+)", "another unit"),
    ],
)
def test_a_metric_is_not_cut_short(here, text, metric, figure):
    found = read(here, [text], "--metric", metric)
    assert figure in found if isinstance(figure, str) else found == (pytest.approx(figure), "")
