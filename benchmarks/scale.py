"""Start, output, failure and stop with many hosts, and with a tenth as many."""

import json
import shutil
from pathlib import Path

from lab import cluster, running_lab
from launchers import REPO, WORKLOAD, Row, milliseconds

RANKS_PER_HOST = 8
PHASES = {"start": "start", "output": "200 lines each", "failure": "one fails", "stop": "stop"}

# In place of ssh. Each agent gets its own process ids, or it would read all the others in /proc.
STAND_IN = """#!/bin/sh
for command; do :; done
exec unshare --pid --fork --mount-proc --kill-child sh -c "$command"
"""


def measure(lab: Path, user: str, hosts: int, *wrapper: str) -> dict[str, float]:
    said = cluster(
        lab,
        *("on", f"{user}@head", *wrapper, "/usr/bin/python3", "/shared/crowd.py"),
        *(str(hosts * RANKS_PER_HOST), "/shared/workload", "/shared/rankrun"),
        *("-H", f"node[1-{hosts}]", "--ranks-per-node", str(RANKS_PER_HOST), "--ssh-persist", "0"),
    )
    figures: dict[str, float] = json.loads(said)
    return figures


def equip(lab: Path) -> None:
    shutil.copy(WORKLOAD, lab / "shared")
    shutil.copy(REPO / "benchmarks/crowd.py", lab / "shared")
    (lab / "shared/ssh").write_text(STAND_IN)
    (lab / "shared/ssh").chmod(0o755)


def rows(work: str, large: dict[str, float], tenth: dict[str, float]) -> list[Row]:
    def row(part: str, key: str, cell: str, more: str = "") -> Row:
        remark = f"{large[key] / tenth[key]:.1f}x that of a tenth as many{more}"
        return Row(f"{work}: {part}", {"rankrun": cell}, remark)

    verdict = {"failure": f"; rankrun says {large['verdict']} lines"}
    return [
        *(
            row(part, key, milliseconds(large[key]), verdict.get(key, ""))
            for key, part in PHASES.items()
        ),
        row("the controller's peak memory", "memory", f"{large['memory']:.0f} MB"),
        row("its CPU for start and output", "cpu", milliseconds(large["cpu"])),
        row("its CPU when idle", "idle", f"{large['idle']:.2%}"),
    ]


def many_hosts(scratch: Path) -> list[Row]:
    limits = ["prlimit", "--nofile=1024", "--nproc=4096"]
    with running_lab(scratch, "200") as lab:
        equip(lab)
        tenth, large = (measure(lab, "trainer", hosts, *limits) for hosts in (20, 200))
    return rows("200 ssh hosts, 1,600 ranks", large, tenth)


def many_ranks(scratch: Path) -> list[Row]:
    wrapper = ["env", "PATH=/shared:/usr/bin:/bin", "prlimit", "--nofile=1024:4096"]
    with running_lab(scratch, "1") as lab:
        equip(lab)
        tenth, large = (measure(lab, "root", hosts, *wrapper) for hosts in (125, 1250))
    return rows("1,250 agents, 10,000 ranks", large, tenth)
