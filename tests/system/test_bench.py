"""rankrun bench."""

import json
import signal

import pytest
from harness import wait_for

# It prints a speed of 10 for each rank and each FACTOR, and notes its turn.
PROGRAM = """
    #!/bin/sh
    [ $RANK != 0 ] || echo "$WORLD_SIZE/${FACTOR:-1}" >>turns
    [ "$FACTOR" != 0 ] || { echo out of luck >&2; exit 3; }
    [ "$FACTOR" != "$(cat stall 2>/dev/null || echo none)" ] || { touch stalled; exec sleep 1000; }
    for speed in 1 10 10; do
        echo "{\\"samples_per_second\\": $((speed * WORLD_SIZE * ${FACTOR:-1}))}"
    done
"""


def bench(site, *options, status=0, **more):
    if not (site.directory / "train").exists():
        site.write("train", PROGRAM)
    return site.run("bench", *options, "./train", status=status, **more)


def cases_of(job):
    return {case["name"]: case for case in json.loads(job.out)["cases"]}


def turns(site):
    return (site.directory / "turns").read_text().split()


@pytest.mark.launchers
def test_a_sweep_on_every_engine(site):
    options = [*site.ranks(2)[2:], "--vary", "ranks=2,4", "--repeat", 2, "--run-dir", "s", "--json"]
    job = bench(site, *options)
    large = cases_of(job)["ranks=4"]
    assert (large["runs"], large["failed"], large["speedup"], large["efficiency"]) == (
        [40, 40],
        0,
        2,
        1,
    )
    assert turns(site) == ["2/1", "4/1", "4/1", "2/1"]
    assert "run 4 of 4: ranks=2, repeat 2; about " in job.err
    record = json.loads((site.directory / "s/02-ranks-4/run-2/run.json").read_text())
    assert (record["status"], record["plan"]["world_size"]) == ("succeeded", 4)
    job.assert_nothing_left()


def test_a_sweep_is_recorded_and_can_be_read_again(here):
    options = [
        "-e",
        "HF_TOKEN=hush",
        "--env=API_KEY=hush",
        "--metric",
        r'second": (\d+)',
        "--skip",
        0,
    ]
    first = bench(here, *options, "--vary", "ranks=1,2", "--repeat", 1, "--run-dir", "s")
    text = (here.directory / "s/sweep.json").read_text()
    record = json.loads(text)
    assert "hush" not in text + (here.directory / "s/report.html").read_text()
    assert record["command"].endswith("--vary ranks=1,2 --repeat 1 --run-dir s ./train")
    (host,) = record["hosts"]
    assert {"cores", "memory", "kernel"} <= host["hardware"].keys()
    assert host["software"]["python"].startswith("3.")
    assert here.run("report", "s").out == first.out
    assert (
        cases_of(here.run("report", "s", "--json", "--reader", "json"))["ranks=2"]["median"] == 14
    )
    runs = cases_of(here.run("report", "--json", "s/01-ranks-1/run-1", "s/02-ranks-2/run-1"))
    assert [case["speedup"] for case in runs.values()] == [1, 2]


def test_runs_of_one_job_are_compared_by_size(here):
    here.write("train", PROGRAM)
    for name, ranks in (("a", 1), ("b", 2), ("c", 2)):
        here.run("-n", ranks, "--run-dir", f"runs/{name}", "./train")
    here.run("--run-dir", "runs/d", "./train", "other")
    here.run("--run-dir", "runs/e", "-e", "FACTOR=2", "./train")
    cases = cases_of(here.run("report", "--json", "runs"))
    assert {name: (case["runs"], case["base"]) for name, case in cases.items()} == {
        "a": ([10], "a"),
        "b": ([20, 20], "a"),
        "d": ([10], "d"),
        "e": ([20], "e"),
    }


def test_a_failed_run_is_recorded_and_stops_nothing(here):
    job = bench(here, "--vary", "env.FACTOR=0,2", "--repeat", 2, "--json", status=1)
    failed, sound = cases_of(job).values()
    assert (failed["failed"], failed["runs"], failed["median"], sound["runs"]) == (
        2,
        [],
        None,
        [20, 20],
    )
    assert "exited with status 3" in failed["details"][0]["problem"]
    assert "out of luck" in job.err


def test_every_case_is_planned_before_any_is_run(here):
    said = bench(here, "--vary", "cpus-per-rank=1,4000", status=125).err
    assert "nothing was run, as the case cpus-per-rank=4000 was not planned" in said
    assert not (here.directory / "turns").exists()


def stall(site, *options, command=("bench",)):
    """Starts a sweep whose second run never ends."""
    site.write("train", PROGRAM)
    site.write("stall", "2")
    state = {"XDG_STATE_HOME": site.directory / "state"}
    words = [*command, "--vary", "env.FACTOR=1,2", "--repeat", 2, "--json", *options, "./train"]
    job = site.start(*words, env=state)
    wait_for((site.directory / "stalled").exists)
    (site.directory / "stall").unlink()
    return job, lambda *more, status=0: site.run(
        *words[:-1], *more, words[-1], env=state, status=status
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_resumes(here, number):
    job, again = stall(here)
    wait_for(lambda: list(here.directory.glob("state/rankrun/*/02-*/run-1/run.json")), "a record")
    assert "is in use by another run" in again(status=125).err
    job.signal(number).wait(130 if number == signal.SIGINT else -number).wait_until_nothing_left()
    assert number != signal.SIGINT or "after 1 of 4 runs; the same command resumes it" in job.err
    (sweep,) = (path for path in here.directory.glob("state/rankrun/*") if not path.is_symlink())
    partial = cases_of(here.run("report", "--json", sweep))
    assert [(case["runs"], case["failed"], case["pending"]) for case in partial.values()] == [
        ([10], 0, 1),
        ([], 0, 2),
    ]
    assert [case["runs"] for case in cases_of(again()).values()] == [[10, 10], [20, 20]]
    assert turns(here) == ["1/1", "1/2", "1/2", "1/2", "1/1"]
    assert len(list(sweep.glob("02-*/run-1.unfinished-1/run.json"))) == 1
    again()
    assert len(turns(here)) == 9, "a finished sweep is not resumed, but made anew"


def test_a_sweep_is_resumed_after_an_earlier_one_was_deleted(here):
    job, again = stall(here)
    job.signal(signal.SIGINT).wait(130)
    (sweep,) = here.directory.glob("state/rankrun/sweep-*-1")
    second = sweep.rename(sweep.with_name(sweep.name[:-1] + "2"))
    assert f"resuming 2 cases, 4 runs, in {second}" in again().err


def test_ctrl_c_ends_a_pause(here):
    here.write("train", PROGRAM)
    job = here.start("bench", "--pause", "1h", "./train").wait_for_output("10.00 samples/s")
    job.signal(signal.SIGINT).wait(130)
    assert turns(here) == ["1/1"]


def test_a_changed_job_is_not_mixed_in(here):
    job, again = stall(here)
    job.signal(signal.SIGTERM).wait(143)
    here.write("train", PROGRAM + "    true\n")
    assert "it differs in the program's file; undo that" in again(status=125).err
    assert len(cases_of(again("--fresh"))) == 2
    assert len(list((here.directory / "state/rankrun").iterdir())) == 2


def test_a_named_sweep_grows_but_does_not_change(here):
    options = ["--run-dir", "s", "--json", "-e", "MY_TOKEN=old"]
    bench(here, *options, "--vary", "ranks=1", "--repeat", 1)
    job = bench(here, *options[:-1], "MY_TOKEN=new", "--vary", "ranks=1,2", "--repeat", 2)
    assert [case["runs"] for case in cases_of(job).values()] == [[10, 10], [20, 20]]
    assert len(turns(here)) == 4
    assert (
        "it differs in env"
        in bench(here, *options, "-e", "FACTOR=2", "--vary", "ranks=3", status=125).err
    )
    assert "--fresh does not delete" in bench(here, *options, "--fresh", status=125).err


def test_a_sweep_keeps_its_way_of_reading(here):
    bench(here, "--run-dir", "s", "--metric", r": (\d)", "--repeat", 1)
    job = bench(here, "--run-dir", "s", "--skip", 2, "--repeat", 2, "--json")
    assert cases_of(job)["default"]["runs"] == [1, 1]


def test_a_program_that_is_edited_meanwhile_stops_the_sweep(here):
    here.write("train.sh", "echo '{\"ips\": 1}'; echo : >>train.sh")
    assert "train.sh has changed" in here.run("bench", "sh", "-c", "sh train.sh", status=125).err


def test_the_order_of_parameters_means_nothing(here):
    first = ["--case", "ranks=1,env.A=1,env.B=2", "--case", "env.B=2,env.A=1,ranks=2"]
    assert [
        case["speedup"]
        for case in cases_of(bench(here, *first, "--run-dir", "s", "--json")).values()
    ] == [1, 2]
    assert "+0.0%" in bench(here, "--case", "env.B=2,ranks=1,env.A=1", "--baseline", "s").out


JOB = """
    params: {factor: {required: true}, workers: 1, repeat: 0}
    command: ./train
    ranks: ${workers}
    env: {FACTOR: "${factor}"}
    log: logs/${factor}-${workers}-${repeat}.log
    bench:
      vary: {workers: [1, 2]}
      case: [{factor: 1}, {factor: 3}]
      repeat: 1
      skip: 0
"""


def test_a_job_file_says_how_to_sweep_and_flags_beat_it(here):
    here.write("train", PROGRAM)
    options = ["bench", "--json", "-f", here.write("job.yaml", JOB)]
    job = here.run(*options)
    assert {name: (case["median"], case["base"]) for name, case in cases_of(job).items()} == {
        "factor=1,workers=1": (7, "factor=1,workers=1"),
        "factor=1,workers=2": (14, "factor=1,workers=1"),
        "factor=3,workers=1": (21, "factor=3,workers=1"),
        "factor=3,workers=2": (42, "factor=3,workers=1"),
    }
    assert (here.directory / "logs/3-2-1.log").exists()
    assert (job.run_dir / "job.yaml").read_text() == (here.directory / "job.yaml").read_text()
    assert list(cases_of(here.run(*options, "--case", "factor=2", "--vary", "workers=3"))) == [
        "factor=2,workers=3"
    ]
    assert list(cases_of(here.run(*options, "--set", "workers=2"))) == ["factor=1", "factor=3"]
    assert here.run("-f", "job.yaml", "--set", "factor=1").out.count("samples") == 3


def test_the_role_that_prints_a_figure_is_measured(here):
    here.write("train", PROGRAM)
    here.write("job.yaml", "bind: none\nroles: {idle: {command: 'true'}, main: {command: ./train}}")
    job = here.run("bench", "--json", "-f", "job.yaml", "--vary", "main.ranks=1,2", "--repeat", 1)
    assert [(case["size"], case["efficiency"]) for case in cases_of(job).values()] == [
        (1, 1),
        (2, 1),
    ]


def test_a_lagging_rank_is_named_with_its_host(remote):
    script = 'for i in 1 2; do echo "train: $i/2 [00:01<00:00, $((RANK == 3 ? 5 : 10))it/s]"; done'
    job = remote.run("bench", "--json", *remote.ranks(4), "--repeat", 1, "sh", "-c", script)
    (case,) = cases_of(job).values()
    assert (case["median"], case["flags"]) == (35, ["rank 3 on node2 lags by 50% in 1 of 1"])


def test_a_baseline_fails_a_slower_sweep(here):
    bench(here, "-e", "FACTOR=2", "--run-dir", "old")
    job = bench(here, "--baseline", "old", "--max-slowdown", 10, status=1)
    assert "default is 50.0% slower than the baseline" in job.err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--vary rank=1,2", "case rank=1: --set rank: there is no parameter or option 'rank'"),
        ("--vary ranks=1,x", "case ranks=x: --set ranks 'x': expected a whole number"),
        ("--vary ranks=1,1", "the case ranks=1 is there twice"),
        ("--vary ranks=1,,2", "a value is empty"),
        ("--vary ranks", "expected NAME=VALUE"),
        ("--vary ranks=1 --case ranks=2", "ranks is given twice"),
        ("--vary run-dir=a,b", "holds for the whole sweep"),
        ("--vary partition=a,b", "one allocation serves the sweep"),
        ("--metric (", "missing closing parenthesis"),
        ("--baseline absent", "cannot read the baseline"),
        ("-f a.yaml", "a.yaml:1:9: unknown key 'repeats'; did you mean repeat?"),
        ("-f b.yaml", "b.yaml:1:17: repeat 'many': expected a whole number"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(here, options, words):
    here.write("a.yaml", "bench: {repeats: 2}")
    here.write("b.yaml", "bench: {repeat: many}")
    job = bench(here, *options.split(), status=125)
    assert words in job.err
    assert not list(job.directory.glob("rankrun/*"))


def test_a_program_that_prints_no_figure(here):
    job = here.run("bench", "--repeat", 1, "echo", "speed 7", status=125)
    assert "the runs are kept" in job.err
    assert " 7.00" in here.run("report", job.run_dir, "--metric", r"speed (\d)").out


def allocations(sweep):
    return {json.loads(path.read_text())["allocation"] for path in sweep.glob("*/run-?/run.json")}


def test_one_allocation_serves_the_sweep(remote):
    options = ["--partition", "lab", "--vary", "nodes=1,2", "--vary", "ranks-per-node=1,2"]
    job = bench(remote, *options, "--repeat", 1, "--json")
    assert [(case["nodes"], case["median"]) for case in cases_of(job).values()] == [
        (1, 10),
        (1, 20),
        (2, 20),
        (2, 40),
    ]
    (allocation,) = allocations(job.run_dir)
    assert allocation.startswith("Slurm job")
    assert "no effect" not in job.err
    wait_for(lambda: not remote.lab.queue())


def test_a_submitted_sweep_is_resumed_by_submitting_it_again(remote):
    job, again = stall(remote, "-N", 2, command=("submit", "bench"))
    first = json.loads(job.wait().out)
    remote.lab.sh("head", f"scancel {first['job_id']}")
    wait_for(lambda: not remote.lab.queue())
    second = json.loads(again().out)
    wait_for(lambda: not remote.lab.queue())
    assert first["run_dir"] == second["run_dir"]
    cases = cases_of(remote.run("report", "--json", second["run_dir"]))
    assert [(case["runs"], case["failed"]) for case in cases.values()] == [
        ([20, 20], 0),
        ([40, 40], 0),
    ]


def test_the_time_limit_is_the_whole_sweeps(remote):
    remote.allocate("--nodes=1")
    job = bench(remote, "--time", "7s", "--pause", "1h", status=124)
    assert "the same command resumes it" in job.err
