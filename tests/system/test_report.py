"""rankrun report, on logs that rankrun never saw."""

import csv
import gzip
import io
import json
import random
import subprocess
from xml.etree import ElementTree

import pytest
from harness.logs import mllog, mxnet, time_history, write_runs


def report(site, *options, **more):
    return json.loads(site.run("report", "--json", *options, **more).out)["cases"]


def read(site, text, *options, name="a.log", **more):
    (site.directory / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    (case,) = report(site, name, *options, **more)
    return case


# Oneflow-Inc/DLPerf's results for MXNet's ResNet-50 in fp32: the runs, the median and the speed-up.
DLPERF = {
    "1n1g": ([392.24, 390.09, 392.63, 393.53, 391.58, 392.85, 391.77], 392.24, 1.00),
    "1n2g": ([767.39, 765.98, 763.76, 764.60, 761.60, 767.85, 761.98], 764.60, 1.95),
    "1n4g": ([1520.55, 1521.26, 1522.30, 1518.04, 1516.09, 1517.98, 1517.28], 1518.04, 3.87),
    "1n8g": ([3008.52, 3001.01, 2993.87, 3009.46, 3006.98, 3008.01, 2999.97], 3006.98, 7.67),
    "2n8g": ([5758.49, 5685.50, 5717.04, 5755.92, 5767.21, 5765.72, 5803.52], 5758.49, 14.68),
    "4n8g": (
        [11434.12, 11331.93, 11429.36, 11305.35, 11283.49, 11313.33, 11461.68],
        11331.93,
        28.89,
    ),
}


@pytest.mark.parametrize("method", ["mean", "clock"])
def test_dlperfs_published_runs_give_its_medians_and_speed_ups(here, method):
    """Their logs are not published, so these are made to have each run's figure."""
    for name, (runs, _, _) in DLPERF.items():
        for number, rate in enumerate(runs, 1):
            text = mxnet(rate, int(name[0]) * int(name[2]), 128)
            here.write(f"bz128/{name}/r50_b128_fp32_{number}.log", text)
    cases = report(here, "bz128", "--skip", 20, "--method", method)
    found = {
        case["name"]: (
            [round(run, 2) for run in case["runs"]],
            round(case["median"], 2),
            round(case["speedup"], 2),
        )
        for case in cases
    }
    assert found == DLPERF
    assert cases[-1]["params"] == {"nodes": "4", "devices": "32", "batch": "128", "dtype": "fp32"}
    assert cases[-1]["efficiency"] == pytest.approx(28.89 / 32, abs=1e-3)
    low, high = cases[-1]["speedup_interval"]
    assert 28.7 < low < 28.89 < high < 29.3


TF_CNN = "{step}\timages/sec: {rate} +/- 0.1 (jitter = 0.2)\t7.1"
BAR = "{name}: 50%|█▌ | {done}/{total} [00:10<00:12, {rate}]"
SHAPES = {
    "tf_cnn": ([TF_CNN.format(step=1, rate=25), "total images/sec: 101.50"], 101.5, "images/s"),
    "horovod": (
        [
            "Iter #0: 9.0 img/sec per GPU",
            "Img/sec per GPU: 9.0 +-1",
            "Total img/sec on 4 GPU(s): 36.0 +-4.0",
        ],
        36,
        "images/s",
    ),
    "mxnet": (
        [
            f"Epoch[{n // 2}] Batch [{n % 2 * 50 + 49}]\tSpeed: {n}.5 samples/sec\tlr=1"
            for n in range(4)
        ],
        2.5,
        "samples/s",
    ),
    "timehistory": (
        [*time_history([1, 10, 20]).splitlines(), "600/600 - 239s - loss: 1"],
        15,
        "examples/s",
    ),
    "mlperf": ([mllog("run_start", 1000), mllog("run_stop", 3500, status="success")], 2.5, "s"),
    "mlperf-0.6": (
        [
            ':::MLL 100.5 run_start: {"value": null}',
            ':::MLL 103 run_stop: {"metadata": {"status": "success"}}',
        ],
        2.5,
        "s",
    ),
    "json": (
        [
            json.dumps({"eval_samples_per_second": 999, "train_samples_per_second": n})
            for n in (1, 7, 9)
        ],
        8,
        "samples/s",
    ),
    "json-python": (
        [str({"loss": float("nan"), "tokens_per_sec": n * 1e22}) for n in (1, 7, 9)],
        8e22,
        "tokens/s",
    ),
    "keras": (
        [
            "100/100 [======] - 99s 990ms/step - loss: 1",
            "50/100 [==>...] - ETA: 1s\b\b\r100/100 [======] - 2s 25ms/step - loss: 1",
            "7/7 [===] - 1s 1ms/step",
        ],
        40,
        "steps/s",
    ),
    "keras-quiet": (
        ["600/600 - 999s - loss: 1", "600/600 - 200s - loss: 1", "12/12 - 2s - loss: 1"],
        3,
        "steps/s",
    ),
    "keras-3": (
        [
            "9/9 ━━━━ 9s 1s/step - loss: 1",
            "9/9 ━━━━ 0s 100ms/step - loss: 1\r9/9 ━━━━ 2s 200ms/step - val_loss: 1",
        ],
        5,
        "steps/s",
    ),
    "tqdm": (
        [BAR.format(name="fetch", done=1, total=2, rate="3.1MB/s")] * 9
        + [BAR.format(name="load", done=2, total=2, rate="99.0it/s")]
        + [
            "\r".join(
                BAR.format(name="train", done=n, total=3, rate=rate)
                for n, rate in enumerate(["?it/s", "9.00s/it", " 2.00s/it, loss=1", " 1.50it/s"])
            )
        ],
        1,
        "it/s",
    ),
    "tqdm-endless": (
        ["train: 1img [00:01, 1.00img/s]", "train: 12kimg [00:10, 1.20kimg/s]"],
        1200,
        "img/s",
    ),
}
DISGUISES = {
    "plain": lambda lines: "".join(f"{line}\n" for line in lines).encode(),
    "open-mpi": lambda lines: "".join(f"[1,0]<stdout>:{line}\n" for line in lines).encode(),
    "torchrun": lambda lines: "".join(f"[default0]:{line}\n" for line in lines).encode(),
    "srun": lambda lines: "".join(f" 0: {line}\n" for line in lines).encode(),
    "pdsh": lambda lines: "".join(f"gpu-7: {line}\n" for line in lines).encode(),
    "colour": lambda lines: "".join(
        f"\033[1;32m{line.replace(' ', ' ' + chr(27) + '[0m')}\033[0m\r\n" for line in lines
    ).encode(),
    "utf-16": lambda lines: (
        "".join(f"{line}\r\n" for line in lines)
        .replace("━", "=")
        .replace("9/9 ====", "9/9 [====] -")
        .encode("utf-16")
    ),
    "noise": lambda lines: b"".join(
        b"x"
        + random.Random(1).randbytes(90000)
        + b"\n"
        + b"y" * 200000
        + b"\n"
        + line.encode()
        + b"\n"
        for line in lines
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_format_is_read_however_it_is_dressed(here, shape):
    lines, figure, unit = SHAPES[shape]
    for name, disguise in DISGUISES.items():
        case = read(here, disguise([line.rstrip("\n") for line in lines]))
        found = (case["median"], case["unit"], case["details"][0]["reader"])
        assert found == (pytest.approx(figure), unit, shape.split("-")[0]), name


def of_ranks(*rates, line):
    return "".join(
        f"[{rank}] {line(step, rate)}\n" for step in (1, 2, 3) for rank, rate in enumerate(rates)
    )


def test_only_figures_of_one_rank_are_added_up(here):
    totals = "".join(f"[1,{rank}]<stdout>:total images/sec: {100 + rank}\n" for rank in range(5))
    assert read(here, totals)["median"] == 102
    bars = of_ranks(
        10,
        10,
        13,
        line=lambda step, rate: BAR.format(name="train", done=step, total=3, rate=f"{rate}it/s"),
    )
    assert read(here, bars)["median"] == 33
    assert read(here, bars, name="6gpu.log")["median"] == 66
    assert read(here, bars, "--scope", "job")["median"] == 10
    own = of_ranks(10, 10, 13, line=lambda _, rate: f"speed {rate}")
    assert read(here, own, "--metric", r"speed (\S+)")["median"] == 10
    assert read(here, own, "--metric", r"speed (\S+)", "--scope", "rank")["median"] == 33


def test_evaluation_is_not_taken_for_training(here):
    bars = [
        BAR.format(name=name, done=n, total=3, rate=f"{rate}it/s")
        for name, rate in (("Map", 900), ("Epoch 1", 20), ("val", 50), ("other", 7))
        for n in (1, 2, 3)
    ]
    assert read(here, "\n".join(bars) + "\n")["median"] == 20
    keras = "100/100 [===] - 50s 500ms/step - loss: 1\n" * 2 + "1/1 [===] - 0s 30ms/step\n" * 5
    assert read(here, keras)["median"] == 2
    lines = '{"mode": "train", "throughput": 1}\n{"mode":"val","throughput":9}\n' * 3
    assert read(here, lines)["median"] == 1


def test_only_names_that_were_given_tell_the_size(here):
    here.write("8gpu-box/a/gpus_2.log", GOOD)
    here.write("8gpu-box/a/gpus_4.log", time_history([1, 40]))
    here.write("8gpu-box/a/b.log", GOOD)
    here.cwd = here.directory / "8gpu-box/a"
    assert [(case["size"], case["flags"]) for case in report(here, ".")] == [
        (None, []),
        (2, []),
        (4, ["beyond the ideal: check the sizes"]),
    ]


def test_a_lagging_rank_and_a_noisy_case_are_flagged(here):
    steps = of_ranks(25, 25, 20, 26, line=lambda step, rate: TF_CNN.format(step=step, rate=rate))
    assert read(here, steps + "[0] total images/sec: 80\n")["flags"] == [
        "rank 2 lags by 20% in 1 of 1"
    ]
    write_runs(here, "logs/calm", [100, 101, 102])
    write_runs(here, "logs/wild", [100, 80, 120])
    assert [(case["flags"], round(case["spread"], 3)) for case in report(here, "logs")] == [
        ([], 0.01),
        (["noisy"], 0.2),
    ]


def test_skip_and_its_default(here):
    text = "".join(f"[{step}] {step} rps\n" for step in range(30))
    metric = ["--metric", r"(?<value>\d+) (rps)"]
    assert read(here, text, *metric)["median"] == 16
    assert read(here, text, *metric, "--skip", 0)["median"] == 14.5
    assert read(here, text, *metric, "--skip", 29)["median"] == 29
    assert "after the first 29" in here.run("report", "a.log", *metric, "--skip", 29).out


def test_a_time_speeds_up_by_falling(here):
    here.write("t/1nodes/a.log", "took 1,200.5 s\n")
    here.write("t/4nodes/a.log", "took 600.25.\n")
    cases = report(here, "t", "--metric", r"took ([\d,.]+)", "--lower-is-better", "--unit", "s")
    assert [(case["speedup"], case["efficiency"]) for case in cases] == [(1, 1), (2, 0.5)]


def test_what_is_no_number_is_left_out_and_said(here):
    case = read(here, "".join(f'{{"throughput": {n}}}\n' for n in (1, 4, "NaN", "Infinity", -1, 6)))
    assert (case["median"], case["flags"]) == (5, ["3 samples left out as no number"])


GOOD = time_history([1, 10, 10, 10, 10])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "it is empty"),
        ("loss 1.0\n", "no line has a figure"),
        (random.Random(2).randbytes(500000), "no line has a figure"),
        (gzip.compress(GOOD.encode()), "it is compressed"),
        (time_history([1, 99]), "it has 2 samples, and a repeat has 5"),
        (GOOD + "Traceback (most recent call last):\n", "line 7 has 'Traceback'"),
        (GOOD + "slurmstepd: error: *** JOB 7 CANCELLED\n", "cut short"),
        (mllog("run_start", 1) + GOOD, "run_stop is missing"),
        (mllog("run_start", 1) + GOOD + mllog("run_stop", 9, status="aborted"), "says aborted"),
        (GOOD.replace(" 10.00 ", " nan "), "all zero, or no numbers"),
        (GOOD.replace(" 10.00 ", " 0.00 "), "all zero, or no numbers"),
        (GOOD + time_history([1, 30, 30, 30]), "several runs"),
    ],
    ids=lambda value: (
        value if isinstance(value, str) and " " in value[:12] and len(value) < 40 else ""
    ),
)
def test_a_bad_run_counts_in_no_figure(here, text, words):
    here.write("logs/1.log", GOOD)
    here.write("logs/README.txt", "These are logs.")
    (here.directory / "logs/2.log").write_bytes(text if isinstance(text, bytes) else text.encode())
    (case,) = report(here, "logs")
    assert (case["runs"], case["failed"]) == ([10], 1)
    assert words in case["details"][1]["problem"]
    assert (
        f"Not counted: logs/2.log: {case['details'][1]['problem']}"
        in here.run("report", "logs").out
    )


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (TF_CNN.format(step=1, rate=25) + "\ntotal images/sec: 10", [], "but no total"),
        ("Iter #0: 9.0 img/sec per GPU\n", [], "but no total"),
        (BAR.format(name="train", done=2, total=3, rate="1it/s"), [], "last bar is unfinished"),
        (mllog("run_start", 1) + mllog("run_stop", 9, status="aborted"), [], "says aborted"),
        ("speed 12", ["--metric", r"speed (\d+)"], "no line matches"),
        ("total images/sec: 10\ntotal images/sec: 80\n", [], "several runs"),
        (f"total images/sec: 10\n{TF_CNN.format(step=1, rate=25)}\n", [], "follow its last total"),
        (GOOD, ["--lower-is-better"], "goes with --metric"),
        (GOOD, ["--method", "clock", "--batch", "typo"], "needs the batch"),
        (GOOD, ["--skip", 5], "--skip leaves none"),
        (GOOD, ["--reader", "keras"], "no line suits"),
        (GOOD.split("\n", 1)[1], ["--method", "clock"], "needs the batch"),
        ('{"throughput": 1}\n' * 3, ["--method", "clock"], "needs lines with the time"),
    ],
    ids=range(13),
)
def test_without_a_figure_it_fails(here, text, options, words):
    case = read(here, text, *options, status=125)
    assert (case["median"], case["runs"], case["speedup"]) == (None, [], None)
    assert words in case["details"][0]["problem"]


def test_a_partial_run_counts_if_asked(here):
    assert read(here, GOOD + "Killed\n", "--keep-partial")["median"] == 10


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "no sweep, run or logs to report on"),
        ("absent", "cannot read absent"),
        ("empty", "empty holds no sweep, run or log"),
        ("a.log --metric a(b", "at character 4: missing closing parenthesis"),
        ("a.log --metric ab", "it has no group"),
        ("a.log --metric ^((a+)+)$", "a.log:1: --metric takes too long"),
        ("a.log --skip -1", "expected a whole number"),
        ("a.log -o a.pdf", "use .md, .csv"),
        ("a.log -n 2", "--ranks is not an option of 'rankrun report'"),
        ("a.log --max-slowdown 5", "no use without --baseline"),
        ("newer", "newer/sweep.json is from a newer rankrun"),
        ("broken", "broken/run.json:1:1: this is not JSON"),
    ],
)
def test_bad_options(here, options, words):
    here.write("a.log", "a" * 60 + "!\n")
    here.write("empty/notes.md", GOOD)
    here.write("newer/sweep.json", '{"format": 2}')
    here.write("broken/run.json", "{")
    assert words in here.refuse("report", *options.split())


def test_names_give_cases_and_only_like_ones_are_compared(here):
    for name, rate in {
        "2n4g/r50_fp32_1": 70, "2n4g/r50_fp16_1": 160, "1n1g/r50_fp32_1": 10, "1n1g/r50_fp32_2": 10,
        "1n2g/r50_fp16_1": 40, "vgg-16gpu": 5, "np3/first": 1, "np3/second": 1,
    }.items():  # fmt: skip
        here.write(f"logs/{name}.log", time_history([1, rate]))
    (here.directory / "logs/loop").symlink_to(".")
    found = {
        case["name"]: (case["size"], len(case["runs"]), case["base"], case["speedup"])
        for case in report(here, "logs")
    }
    assert found == {
        "1n1g": (1, 2, "1n1g", 1),
        "2n4g/r50_fp32": (8, 1, "1n1g", 7),
        "1n2g": (2, 1, "1n2g", 1),
        "2n4g/r50_fp16": (8, 1, "1n2g", 4),
        "np3": (3, 2, "np3", 1),
        "vgg-16gpu": (16, 1, "vgg-16gpu", 1),
    }
    assert [
        case["runs"]
        for case in report(here, "logs/1n1g/r50_fp32_1.log", "logs/1n1g/r50_fp32_2.log")
    ] == [[10, 10]]
    assert [case["name"] for case in report(here, "logs/np3/first.log", "logs/np3/second.log")] == [
        "first",
        "second",
    ]


def test_a_restarted_run_is_flagged_and_a_queued_run_has_not_failed(here):
    script = "echo 'step 1 | 100 tokens/s'; [ -e once ] || { touch once; exit 1; }"
    here.run("-n", 1, "--restarts", 1, "--run-dir", "r", "sh", "-c", script)
    assert report(here, "r")[0]["flags"] == ["1 restarted"]
    path = here.directory / "r/run.json"
    path.write_text(path.read_text().replace('"status": "succeeded"', '"status": "queued"'))
    assert report(here, "r", status=125)[0]["details"][0]["problem"] == "it is queued"


def test_a_log_may_be_a_pipe(here):
    job = here.start("report", "--json", "/dev/stdin", stdin=subprocess.PIPE)
    job.process.communicate(GOOD.encode())
    assert json.loads(job.wait().out)["cases"][0]["median"] == 10


@pytest.mark.parametrize(
    ("rates", "status", "words"),
    [
        ([99, 100, 101], 0, "+0.0%"),
        ([79, 80, 81], 1, "1n1g is 20.0% slower than the baseline"),
        ([96, 97, 98], 0, "-3.0%"),
        ([50, 80, 140], 0, "perhaps slower"),
        ([50, 40], 1, "55.0% slower"),
        ([80], 1, "20.0% slower"),
    ],
)
def test_only_a_real_slowdown_fails(here, rates, status, words):
    write_runs(here, "old/1n1g", [99, 100, 101])
    write_runs(here, "new/1n1g", rates)
    options = ["report", "new", "--baseline", "old"]
    assert words in here.run(*options, "--max-slowdown", "5%", status=status).out
    assert words in here.run(*options).out


def test_a_case_that_has_gone_is_a_setback_too(here):
    for place in ("old/1n1g", "old/1n2g", "new/1n1g", "other/a", "other/b"):
        write_runs(here, place, [100])
    options = ["--baseline", "old", "--max-slowdown", 5]
    assert (
        "1n2g has a figure only in the baseline"
        in here.run("report", "new", *options, status=1).err
    )
    assert (
        "no case has a figure and the same name"
        in here.run("report", "other", *options, status=125).err
    )


def test_names_stay_text(here):
    name = '=cmd|"<b>&*x*\n\033[31m'
    for size in (1, 2):
        write_runs(here, f"logs/{name} {size}gpu", [10 * size])
    outputs = [word for ending in ("csv", "md", "svg") for word in ("-o", f"out/a.{ending}")]
    shown = '=cmd|"<b>&*x* \\x1b[31m'
    assert f"\n{shown} 1gpu " in here.run("report", "logs", *outputs).out
    rows = list(csv.DictReader(io.StringIO((here.directory / "out/a.csv").read_text())))
    assert [
        (row["case"], row["params.devices"], row["median"], row["speedup"]) for row in rows
    ] == [
        (f"'{shown} 1gpu", "1", "10", "1"),
        (f"'{shown} 2gpu", "2", "20", "2"),
    ]
    markdown = (here.directory / "out/a.md").read_text()
    assert markdown == here.run("report", "logs", "--format", "markdown").out
    assert r'| =cmd\|"&#60;b&#62;&#38;\*x\* \\x1b\[31m 1gpu | 1 device |' in markdown
    assert shown in list(ElementTree.parse(here.directory / "out/a.svg").getroot().itertext())


@pytest.mark.parametrize(
    "options",
    [
        "a.txt -o ./a.txt",
        "-o a.txt b.txt",
        "b.txt --baseline a.txt -o a.txt",
        "b.txt -o link.txt",
        "b.txt -o notes.md",
        "b.txt -o metrics.json",
    ],
)
def test_only_a_report_is_overwritten(here, options):
    files = {"a.txt": GOOD, "b.txt": GOOD, "notes.md": "# Mine\n", "metrics.json": '{"loss": 1}'}
    for name, text in files.items():
        here.write(name, text)
    (here.directory / "link.txt").symlink_to("a.txt")
    assert "is no report of rankrun's" in here.refuse("report", *options.split())
    assert {name: (here.directory / name).read_text() for name in files} == files


def test_a_report_of_any_style_can_be_written_again(here):
    endings = ("txt", "md", "csv", "json", "svg", "html")
    outputs = [word for ending in endings for word in ("-o", f"r.{ending}")]
    for rate in (111, 222):
        here.write("a.log", time_history([1, rate]))
        here.run("report", "a.log", *outputs)
    for ending in endings:
        assert "222" in (here.directory / f"r.{ending}").read_text()
