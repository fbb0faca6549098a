"""The launchers under comparison, and how one run of them is timed."""

import os
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]
RANKRUN = str(REPO / "build/rankrun")
WORKLOAD = str(REPO / "build/workload")
TORCH_BIN = REPO / "build/tools/torchrun/bin"
USUAL_BIN = REPO / "build/tools/usual-stack/bin"
LAUNCHERS = ["rankrun", "Hydra", "Open MPI", "torchrun"]


@dataclass
class Row:
    work: str
    cells: dict[str, str] = field(default_factory=dict)
    remark: str = ""


def command(launcher: str, ranks: int, scratch: Path, labelled: bool = False) -> list[str]:
    plain = {
        "bare": [WORKLOAD, "bare"],
        "rankrun": [RANKRUN, "-n"],
        "unplaced": [RANKRUN, "--accelerator", "cpu", "--bind", "none", "-n"],
        "Hydra": ["mpiexec.hydra", "-n"],
        "Open MPI": ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n"],
        "torchrun": [
            str(TORCH_BIN / "torchrun"),
            "--no-python",
            "--master-addr=127.0.0.1",
            "--nproc-per-node",
        ],
    }
    labels = {
        "Hydra": ["-prepend-rank"],
        "Open MPI": ["--tag-output"],
        "torchrun": ["--tee=3", f"--log-dir={scratch}/logs"],
    }
    return [*plain[launcher], str(ranks), *(labels.get(launcher, []) if labelled else [])]


def environment(scratch: Path) -> dict[str, str]:
    return {"PATH": "/usr/bin:/bin", "HOME": str(scratch), "XDG_STATE_HOME": f"{scratch}/logs"}


def run(
    words: list[str], scratch: Path, patience: float = 20, status: int | None = 0
) -> tuple[float, float] | None:
    """Returns when it started and ended, or None if it hung. Its stdout is in scratch/out."""
    with (scratch / "out").open("wb") as out, (scratch / "err").open("wb") as err:
        started = time.monotonic()
        process = subprocess.Popen(
            words,
            env=environment(scratch),
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
        )
        # wait(timeout) polls, which would blur the milliseconds.
        signal.signal(
            signal.SIGALRM, lambda *_: stop(process.pid, time.monotonic() - started > patience + 4)
        )
        signal.setitimer(signal.ITIMER_REAL, patience, 5)
        process.wait()
        ended = time.monotonic()
        signal.setitimer(signal.ITIMER_REAL, 0)
    if ended - started >= patience:
        return None
    if status not in (None, process.returncode):
        said = (scratch / "err").read_text(errors="replace")
        raise RuntimeError(f"{words} exited with {process.returncode}:\n{said}")
    return started, ended


def stop(pid: int, by_force: bool) -> None:
    os.kill(pid, signal.SIGKILL if by_force else signal.SIGTERM)


def medians(
    names: Iterable[str], repeats: int, once: Callable[[str], float | None]
) -> dict[str, float]:
    """Takes turns, so that a slow moment of the machine falls on all. Hung runs are left out."""
    samples: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(repeats):
        for name, values in samples.items():
            if (value := once(name)) is not None:
                values.append(value)
    return {name: statistics.median(values) for name, values in samples.items() if values}


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 0.1 else f"{seconds * 1000:.0f} ms"
