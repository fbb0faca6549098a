"""From a rank's death until all the new ranks run, and memory over many restarts."""

import shutil
from functools import partial
from pathlib import Path

from lab import running_lab, time_on_head
from launchers import RANKRUN, TORCH_BIN, Row, command, medians, milliseconds, run

# The last rank dies once all are up, and each of the next attempt notes when it has started.
RANK = """#!/bin/bash
cd "${0%/*}/times"
[ ! -e died ] || { echo $EPOCHREALTIME >again-$RANK; exit; }
[ $RANK = 3 ] || { : >up-$RANK; exec sleep 600; }
until [ -e up-0 -a -e up-1 -a -e up-2 ]; do sleep 0.01; done
sleep 0.5; echo $EPOCHREALTIME >died; exit 1
"""
RESTARTS = 1000


def prepare(directory: Path) -> Path:
    shutil.rmtree(directory / "times", ignore_errors=True)
    (directory / "times").mkdir()
    (directory / "times").chmod(0o777)
    (directory / "rank").write_text(RANK)
    (directory / "rank").chmod(0o755)
    return directory / "rank"


def read_time(directory: Path) -> float:
    again = [float((directory / f"times/again-{rank}").read_text()) for rank in range(4)]
    return max(again) - float((directory / "times/died").read_text())


def on_one_host(scratch: Path, launcher: str) -> float:
    flag = "--restarts=1" if launcher == "rankrun" else "--max-restarts=1"
    run([*command(launcher, 4, scratch), flag, str(prepare(scratch))], scratch, patience=60)
    return read_time(scratch)


def on_two_hosts(lab: Path, launcher: str) -> float:
    prepare(lab / "shared")
    torchrun = (
        f"{TORCH_BIN}/torchrun --no-python --nnodes 2 --nproc-per-node 2 --max-restarts 1"
        " --rdzv-backend c10d --rdzv-endpoint 10.77.0.1 --local-addr 10.77.0.$i"
        " --rdzv-conf is_host=$((i == 1)) /shared/rank"
    )
    commands = {
        "rankrun": "/shared/rankrun -H node1,node2 -n 4 --restarts 1 /shared/rank",
        "torchrun": f"for i in 1 2; do ssh node$i {torchrun} & done; wait",
    }
    time_on_head(lab, f"{{ {commands[launcher]}; }} 2>/dev/null", patience=120)
    return read_time(lab / "shared")


def compare(work: str, took: dict[str, float]) -> Row:
    cells = {launcher: milliseconds(seconds) for launcher, seconds in took.items()}
    return Row(work, cells, f"{took['torchrun'] / took['rankrun']:.1f}x faster than torchrun")


def watch_memory(scratch: Path) -> Row:
    rank = "grep RssAnon /proc/$CONTROLLER/status; exit 1"
    line = f"CONTROLLER=$$ exec {RANKRUN} --restarts {RESTARTS} --restart-delay 0 sh -c '{rank}'"
    run(["sh", "-c", line], scratch, patience=120, status=1)
    sizes = [int(line.split()[1]) for line in (scratch / "out").read_text().splitlines()]
    return Row(
        f"The controller's own memory after {RESTARTS:,} restarts",
        {"rankrun": f"{sizes[RESTARTS]} kB"},
        f"{sizes[100]} kB after 100",
    )


def restarting(scratch: Path) -> list[Row]:
    names = ["rankrun", "torchrun"]
    one = medians(names, 5, partial(on_one_host, scratch))
    with running_lab(scratch, "2") as lab:
        two = medians(names, 5, partial(on_two_hosts, lab))
    return [
        compare("A rank dies, until 4 new ones run on one host", one),
        compare("The same on two hosts", two),
        watch_memory(scratch),
    ]
