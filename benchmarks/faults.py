"""Whom each launcher blames for a fault in real DDP on four hosts, and what it leaves running."""

import contextlib
import json
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from lab import TOOLS, cluster, running_lab, start_on_head
from launchers import LAUNCHERS, REPO, TORCH_BIN, Row

FAULTS = [
    "exception",
    "exception in finally",
    "segfault",
    "SIGKILL",
    "early exit 0",
    "a sleeping rank",
    "a stopped rank",
    "a crashed host",
    "a cut network",
    "a killed agent",
    "a killed controller",
]
RUNS = {"rankrun": 20, "Hydra": 2, "Open MPI": 2, "torchrun": 2}
LABS = 3
HOSTS = "node1,node2,node3,node4"
PATIENCE = 20  # from the fault to the verdict
CLEARING = 8  # and from then until all must be gone


@dataclass
class Trial:
    launcher: str
    fault: str
    victim: int
    is_right: bool = False
    has_ended: bool = False
    left: int = 0


def command(trial: Trial, place: str) -> str:
    words = shlex.join(["/shared/faulty_training.py", trial.fault, str(trial.victim), place])
    python = f"{TOOLS}/torch/bin/python {words}"
    limits = f"--hang-timeout 6 --progress-file {place}/starting --lost-timeout 4 --grace 1"
    torchrun = f"{TORCH_BIN}/torchrun --nnodes 4 --master-addr 10.77.0.1 --node-rank"
    return {
        "rankrun": f"/shared/rankrun -H {HOSTS} --run-dir {place}/run {limits} {python}",
        "Hydra": f"mpiexec.hydra -iface eth0 -hosts {HOSTS} {python}",
        "Open MPI": f"mpirun.openmpi --mca oob_tcp_if_include eth0 -H {HOSTS} {python}",
        "torchrun": "bash -c "
        + shlex.quote(
            f"for i in 0 1 2 3; do ssh node$((i + 1)) {torchrun} $i {shlex.quote(words)} & done;"
            " wait"
        ),
    }[trial.launcher]


def blamed(trial: Trial, directory: Path) -> set[int]:
    """The ranks that the launcher's own words name, by number or by host."""
    if trial.launcher == "rankrun":
        cause = json.loads((directory / "run/run.json").read_text())["cause"]
        return {int(cause["host"][-1]) - 1} if cause and cause["host"] else set()
    patterns = {
        "Hydra": r"RUNNING AT node(?P<host>\d)",
        "Open MPI": r"Process name: .*,(?P<rank>\d)\]|process rank (?P<rank2>\d)"
        r"|daemon: .* on node node(?P<host>\d)",
        "torchrun": r"Root Cause[^=]*?rank +: (?P<rank>\d)",
    }
    said = (directory / "said").read_text(errors="replace")
    return {
        int(number) - (name == "host")
        for found in re.finditer(patterns[trial.launcher], said)
        for name, number in found.groupdict().items()
        if number
    }


def find_processes(place: str) -> list[int]:
    """Each trial's directory is in its ranks' arguments."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if place.encode() in path.read_bytes():
                found.append(int(path.parent.name))
    return found


def wait_for(condition: Callable[[], object], patience: float) -> bool:
    deadline = time.monotonic() + patience
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return bool(condition())


def strike_from_outside(lab: Path, trial: Trial, directory: Path) -> None:
    host = f"node{trial.victim + 1}"
    if trial.fault == "a crashed host":
        cluster(lab, "crash", host)
    elif trial.fault == "a cut network":
        cluster(lab, "cut", host)
    elif trial.fault == "a killed controller":
        cluster(lab, "on", "head", "kill", "-KILL", (directory / "pid").read_text().strip())


def mend(lab: Path, trial: Trial, place: str, process: subprocess.Popen[bytes]) -> None:
    while pids := find_processes(place):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    process.wait()
    remedy = {"a crashed host": "boot", "a cut network": "heal"}.get(trial.fault)
    if remedy:
        cluster(lab, remedy, f"node{trial.victim + 1}")


def hold(lab: Path, trial: Trial) -> None:
    directory = Path(tempfile.mkdtemp(prefix="trial-", dir=lab / "shared"))
    directory.chmod(0o777)
    place = f"/shared/{directory.name}"
    script = f"echo $$ >{place}/pid; exec {command(trial, place)} >{place}/said 2>&1 </dev/null"
    process = start_on_head(lab, script)

    def has_struck() -> bool:
        (directory / "starting").touch()  # importing PyTorch is no hang
        return (directory / "struck").exists() or process.poll() is not None

    if not wait_for(has_struck, 120) or not (directory / "struck").exists():
        raise RuntimeError(f"{trial} did not start:\n{(directory / 'said').read_text()}")
    strike_from_outside(lab, trial, directory)
    trial.has_ended = wait_for(lambda: process.poll() is not None, PATIENCE)
    trial.is_right = trial.has_ended and blamed(trial, directory) == {trial.victim}
    if trial.has_ended and not wait_for(lambda: not find_processes(place), CLEARING):
        trial.left = len(find_processes(place))
    if trial.launcher == "rankrun" and not (trial.is_right or trial.fault == FAULTS[-1]):
        print(trial, (directory / "said").read_text()[-3000:], file=sys.stderr)
    mend(lab, trial, place, process)


def hold_all(scratch: Path, trials: list[Trial]) -> None:
    scratch.mkdir()
    with running_lab(scratch, "4") as lab:
        shutil.copy(REPO / "benchmarks/faulty_training.py", lab / "shared")
        for trial in trials:
            hold(lab, trial)


def summarise(trials: list[Trial]) -> str:
    counts = {
        "never ended": sum(not trial.has_ended for trial in trials),
        "left processes": sum(trial.left > 0 for trial in trials),
    }
    named = f"{sum(trial.is_right for trial in trials)}/{len(trials)} named"
    if trials[0].fault == "a killed controller":
        named = f"{sum(not trial.left for trial in trials)}/{len(trials)} clean"
        counts = {}
    return ", ".join([named, *(f"{count} {what}" for what, count in counts.items() if count)])


def faults(scratch: Path) -> list[Row]:
    trials = [
        Trial(launcher, fault, random.randrange(4))
        for launcher in LAUNCHERS
        for fault in FAULTS
        for _ in range(RUNS[launcher])
    ]
    scratch.chmod(0o755)
    with ThreadPoolExecutor(LABS) as pool:
        for job in [
            pool.submit(hold_all, scratch / str(lab), trials[lab::LABS]) for lab in range(LABS)
        ]:
            job.result()
    return [
        Row(
            f"Fault: {fault}",
            {
                launcher: summarise(
                    [each for each in trials if (each.launcher, each.fault) == (launcher, fault)]
                )
                for launcher in LAUNCHERS
            },
        )
        for fault in FAULTS
    ]
