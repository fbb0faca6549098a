"""Whether a slow rank is named and a healthy one is not, and what all the watching costs."""

import contextlib
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lab import TOOLS, cluster, running_lab, start_on_head
from launchers import RANKRUN, REPO, Row, environment

PYTHON = TOOLS / "frameworks/bin/python"
TRAINING = REPO / "benchmarks/steady_training.py"
PROGRAMS = ("Trainer", "loop")
RUNS, WATCHED_SECONDS = 10, 60
FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None)
# It takes a tenth of a core, in pieces that are far shorter than a step.
NEIGHBOUR = """
import time
while True:
    end = time.thread_time() + 0.002
    while time.thread_time() < end:
        pass
    time.sleep(0.018)
"""


def read_events(directory: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (directory / "events.jsonl").read_text().splitlines()]


def await_training(log: Path) -> None:
    deadline = time.monotonic() + 180
    while not (log.exists() and re.search(r"loss\W+\d", log.read_text(errors="replace"))):
        if time.monotonic() > deadline:
            raise RuntimeError(f"{log} shows no training")
        time.sleep(0.2)


@contextlib.contextmanager
def busy_neighbour(core: int | None) -> Iterator[None]:
    if core is None:
        yield
        return
    with subprocess.Popen(["taskset", "-c", str(core), sys.executable, "-c", NEIGHBOUR]) as process:
        try:
            yield
        finally:
            process.kill()


def watch_run(
    lab: Path, program: str, slow_rank: int | None
) -> tuple[float, dict[str, Any] | None]:
    """Each rank has a core. Returns the first straggler, and the time since the training began."""
    directory = lab / "shared/runs/one"
    shutil.rmtree(directory, ignore_errors=True)
    cores = sorted(os.sched_getaffinity(0))
    rank = f'cores=({cores[0]} {cores[1]}); exec taskset -c ${{cores[$RANK]}} {PYTHON} "$@"'
    job = start_on_head(
        lab,
        "cd /shared; HF_HUB_OFFLINE=1 ./rankrun -H node1,node2 --threads 1 --show-ranks none"
        f" --run-dir runs/one bash -c '{rank}' bash steady_training.py {program}",
    )
    await_training(directory / "rank-0.log")
    began = time.monotonic()
    named: list[dict[str, Any]] = []
    with busy_neighbour(None if slow_rank is None else cores[slow_rank]):
        while not named and time.monotonic() - began < WATCHED_SECONDS:
            time.sleep(0.5)
            named = [each for each in read_events(directory) if each["event"] == "straggler"]
    took = time.monotonic() - began
    if job.poll() is not None:
        raise RuntimeError(f"the training has ended: {read_events(directory)[-1]}")
    cluster(lab, "on", "trainer@head", "/shared/rankrun", "stop", "/shared/runs/one")
    job.wait()
    print(program, slow_rank, round(took), *(each["message"] for each in named), file=sys.stderr)
    return took, named[0] if named else None


@contextlib.contextmanager
def lab_with_two_clocks(scratch: Path) -> Iterator[Path]:
    with running_lab(scratch, "2") as lab:
        shutil.copy(TRAINING, lab / "shared")
        shifted = f"export LD_PRELOAD={FAKETIME} FAKETIME=-90"
        cluster(lab, "on", "trainer@node2", "sh", "-c", f"echo '{shifted}' >~/.bashrc")
        cluster(lab, "on", "trainer@head", "mkdir", "/shared/runs")
        yield lab


def slow_ranks(scratch: Path) -> list[Row]:
    rows = []
    with lab_with_two_clocks(scratch) as lab:
        for program in PROGRAMS:
            runs = [(run % 2, *watch_run(lab, program, run % 2)) for run in range(RUNS)]
            right = [(took, named) for rank, took, named in runs if named and named["rank"] == rank]
            wrong = sum(bool(named and named["rank"] != rank) for rank, _, named in runs)
            explained = sum("waits for a core" in named["message"] for _, named in right)
            median = statistics.median([took for took, _ in right] or [0])
            rows.append(
                Row(
                    f"A rank loses a tenth of its core, {program}",
                    {"rankrun": f"{len(right)}/{RUNS} named, in {median:.0f} s"},
                    f"{wrong} wrong; {explained} with the right reason",
                )
            )
    return rows


def healthy_ranks(scratch: Path) -> list[Row]:
    rows = []
    with lab_with_two_clocks(scratch) as lab:
        for program in PROGRAMS:
            named = sum(watch_run(lab, program, None)[1] is not None for _ in range(RUNS))
            work = f"No rank is slowed for {WATCHED_SECONDS} s, {program}"
            rows.append(Row(work, {"rankrun": f"{named}/{RUNS} named"}, ""))
    return rows


# The time of a step varies by far more than watching takes, so the watchers are timed instead.
TIMED_STEPS = """
import os, sys, threading, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
(hook,) = [each for each in sys._current_frames() if each != threading.get_ident()]
def read_clocks():
    agent = int(open(f"/proc/{os.getppid()}/schedstat").read().split()[0]) / 1e9
    return time.monotonic(), time.clock_gettime(time.pthread_getcpuclockid(hook)), agent
for step in range(700):
    if step == 100:
        before = read_clocks()
    for _ in range(10):
        dist.all_reduce(torch.ones(8))
    time.sleep(0.05)
    print(f"step {step} loss 1.5 lr 0.001 | 900 tok/s")
wall, *used = [after - began for began, after in zip(before, read_clocks())]
print("shares", *(each / wall for each in used))
dist.destroy_process_group()
"""


def watching_cost(scratch: Path) -> list[Row]:
    words = [RANKRUN, "-n", "8", str(PYTHON), "-c", TIMED_STEPS]
    said = subprocess.check_output(
        words, env=environment(scratch), stderr=subprocess.DEVNULL, text=True
    )
    shares = [tuple(map(float, each)) for each in re.findall(r"shares (\S+) (\S+)", said)]
    hooks, agent = [hook for hook, _ in shares], shares[0][1]
    return [
        Row(
            "The hook's thread while a rank trains", {"rankrun": f"{max(hooks):.2%}"}, "of the time"
        ),
        Row(
            "All watching on a host with 8 ranks",
            {"rankrun": f"{sum(hooks) + agent:.2%} of a core"},
            f"{agent:.2%} in the agent, which also passes the output on",
        ),
    ]
