"""What the health gate costs, whom check --deep names, and how soon a job shrinks."""

import contextlib
import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from lab import TOOLS, cluster, running_lab, time_on_head
from launchers import RANKRUN, REPO, TORCH_BIN, Row, medians, milliseconds, run

HEALTHY_RUNS, FAULTY_RUNS = 20, 5
# It takes so much of each core that a product takes about 1.3 times as long.
NEIGHBOUR = """
import os, time
os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
while True:
    end = time.thread_time() + 0.0012
    while os.path.exists("{busy}") and time.thread_time() < end:
        pass
    time.sleep(0.004)
"""
# The hosts share two cores, so the neighbour is at work only while node3 multiplies.
MARKS_PRODUCTS = """
import os, sys, builtins
class Input:
    def __iter__(self):
        for line in sys.__stdin__:
            if line.startswith("product"):
                open("/shared/busy", "w").close()
            yield line
sys.stdin = Input()
def print(*words, real=print, **options):
    if os.path.exists("/shared/busy"):
        os.unlink("/shared/busy")
    real(*words, **options)
builtins.print = print
"""


def gate_cost(scratch: Path) -> list[Row]:
    def time_start(name: str) -> float | None:
        options = [] if name == "with" else ["--no-health-gate"]
        times = run([RANKRUN, "-n", "4", *options, "true"], scratch)
        return times[1] - times[0] if times else None

    took = medians(["with", "without"], 201, time_start)
    added = f"{(took['with'] - took['without']) * 1000:+.1f} ms on a start without the gate"
    return [
        Row("Start 4 ranks through the health gate", {"rankrun": milliseconds(took["with"])}, added)
    ]


def check_deeply(lab: Path, options: str = "") -> tuple[float, set[str]]:
    line = f"./rankrun check --deep --json -H 'node[1-4]' --venv {TOOLS}/frameworks {options}"
    began = time.monotonic()
    said = cluster(lab, "on", "trainer@head", "bash", "-c", f"cd /shared; {line} || true")
    findings = [each for each in json.loads(said)["findings"] if each["check"] == "deep"]
    print(*(each["message"] for each in findings), sep="\n", file=sys.stderr)
    return time.monotonic() - began, {host for each in findings for host in each["hosts"]}


def score(work: str, results: list[tuple[float, set[str]]], bad: set[str]) -> Row:
    right = sum(named == bad for _, named in results)
    wrong = sum(bool(named - bad) for _, named in results)
    took = statistics.median(seconds for seconds, _ in results)
    figure = f"{right}/{len(results)} {'named' if bad else 'pass'}, in {took:.0f} s"
    return Row(f"check --deep on four hosts, {work}", {"rankrun": figure}, f"{wrong} wrong")


@contextlib.contextmanager
def running(*commands: list[str]) -> Iterator[None]:
    processes = [subprocess.Popen(each) for each in commands]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def delay_link(lab: Path, host: str, seconds: float) -> list[str]:
    """Puts a relay between the host and the switch, and returns the relay's command."""
    switch = ["nsenter", "--net", "-t", (lab / "pids/switch").read_text().split()[0]]
    for change in (
        f"set {host} nomaster",
        "add far up master br0 type veth peer name near",
        "set near up",
    ):
        subprocess.run([*switch, "ip", "link", *change.split()], check=True)
    relay = str(REPO / "benchmarks/delay_line.py")
    return [*switch, sys.executable, relay, host, "near", str(seconds)]


def deep_check(scratch: Path) -> list[Row]:
    with running_lab(scratch, "4") as lab:
        healthy = [check_deeply(lab) for _ in range(HEALTHY_RUNS)]
        (lab / "shared/marks").mkdir()
        (lab / "shared/marks/sitecustomize.py").write_text(MARKS_PRODUCTS)
        setup = "--setup '[ $(hostname) != node3 ] || export PYTHONPATH=/shared/marks'"
        neighbour = [sys.executable, "-c", NEIGHBOUR.format(busy=lab / "shared/busy")]
        with running(*(["taskset", "-c", core, *neighbour] for core in "01")):
            busy = [check_deeply(lab, setup) for _ in range(FAULTY_RUNS)]
        with running(delay_link(lab, "node2", 0.001)):
            delayed = [check_deeply(lab) for _ in range(FAULTY_RUNS)]
    return [
        score("all healthy", healthy, set()),
        score("one with a busy neighbour", busy, {"node3"}),
        score("one behind a link delayed by 1 ms", delayed, {"node2"}),
    ]


# A rank fails once its peer is gone, as one in a collective would. The last host's launcher and
# rank are killed, so that its connections close.
RANK = """#!/usr/bin/python3
import os, signal, socket, time
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
os.chdir("/shared/times")
if os.path.exists("died"):
    open(f"again-{rank}", "w").write(str(time.time()))
elif socket.gethostname() == "node3":
    time.sleep(3)
    open("died", "w").write(str(time.time()))
    os.kill(int(os.environ["LAUNCHER"]), signal.SIGKILL)
    os.kill(os.getppid(), signal.SIGKILL)
else:
    while not os.path.exists("died"):
        time.sleep(0.005)
    raise RuntimeError("[gloo/transport/tcp/pair.cc:598] Connection closed by peer")
"""


def time_shrinking(lab: Path, launcher: str) -> float:
    times = lab / "shared/times"
    shutil.rmtree(times, ignore_errors=True)
    times.mkdir()
    times.chmod(0o777)
    program = {"rankrun": "/shared/rankrun torchrun", "torchrun": f"{TORCH_BIN}/torchrun"}[launcher]
    line = (
        rf"RANKRUN_JOIN_KEY=key LAUNCHER=\$\$ exec {program} --no-python --nnodes 2:3"
        " --max-restarts 1 --rdzv-backend c10d --rdzv-endpoint 10.77.0.1"
        " --rdzv-conf is_host=$((i == 1)) $local /shared/rank"
    )
    local = "local=--local-addr=10.77.0.$i" if launcher == "torchrun" else "local="
    everywhere = f'for i in 1 2 3; do {local}; ssh node$i "{line}" & done; wait'
    time_on_head(lab, f"{{ {everywhere}; }} 2>/dev/null", patience=300)
    again = max(float((times / f"again-{rank}").read_text()) for rank in range(2))
    return again - float((times / "died").read_text())


def shrinking(scratch: Path) -> list[Row]:
    with running_lab(scratch, "3") as lab:
        (lab / "shared/rank").write_text(RANK)
        (lab / "shared/rank").chmod(0o755)
        took = medians(["rankrun", "torchrun"], 3, partial(time_shrinking, lab))
    return [
        Row(
            "A host's link closes, until ranks run on the other two",
            {name: milliseconds(seconds) for name, seconds in took.items()},
            f"{took['rankrun'] / took['torchrun']:.3f}x torchrun's time",
        )
    ]
