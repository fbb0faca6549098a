"""The lab cluster, for benchmarks."""

import contextlib
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from launchers import RANKRUN, REPO

CLUSTER = REPO / "tests/lab/cluster"
TOOLS = REPO / "build/tools"
STAND_INS = REPO / "tests/stand-ins"


def environment(lab: Path) -> dict[str, str]:
    return {
        "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
        "LAB_DIR": str(lab),
        "LAB_SSHD": str(TOOLS / "sshd"),
        "LAB_SLURM": str(TOOLS / "slurm"),
        "LAB_EXPOSE": f"{TOOLS}:{STAND_INS}",
    }


def cluster(lab: Path, *words: str) -> str:
    return subprocess.check_output([CLUSTER, *words], env=environment(lab), text=True)


def start_on_head(lab: Path, script: str) -> subprocess.Popen[bytes]:
    words = [str(CLUSTER), "on", "trainer@head", "bash", "-c", script]
    return subprocess.Popen(words, env=environment(lab), stderr=subprocess.DEVNULL)


@contextlib.contextmanager
def running_lab(scratch: Path, *options: str) -> Iterator[Path]:
    """Its hosts have the binary as /shared/rankrun."""
    lab = scratch / "lab"
    scratch.chmod(0o755)
    try:
        cluster(lab, "up", *options)
        shutil.copy(RANKRUN, lab / "shared")
        yield lab
    finally:
        cluster(lab, "down")


def time_on_head(lab: Path, command: str, *wrapper: str, patience: int = 20) -> float:
    """The wrapper's own time is not counted."""
    script = f"a=$EPOCHREALTIME; {{ {command}; }} </dev/null >/dev/null && echo $a $EPOCHREALTIME"
    said = cluster(
        lab, "on", "trainer@head", *wrapper, "timeout", str(patience), "bash", "-c", script
    )
    started, ended = map(float, said.split())
    return ended - started
