"""What planning costs, and what the default placement does to a training step."""

import os
import subprocess
import time
from functools import partial
from pathlib import Path

from launchers import RANKRUN, REPO, TORCH_BIN, Row, command, medians, milliseconds, run

MACHINE = "pack:2 numa:2 l3:2 core:8 pu:2"


def plan_once(scratch: Path, memory: dict[str, float], options: str) -> float:
    words = [RANKRUN, "plan", "--topology", f"{scratch}/machine.xml", "--ranks-per-node", "8"]
    discard = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    started = time.monotonic()
    pid = os.posix_spawn(RANKRUN, [*words, *options.split(), "train.py"], {}, file_actions=discard)
    _, status, usage = os.wait4(pid, 0)
    if status:
        raise RuntimeError(f"planning with {options} failed")
    memory[options] = usage.ru_maxrss * 1024 / 1e6
    return time.monotonic() - started


def planning(scratch: Path) -> list[Row]:
    subprocess.run(
        ["lstopo-no-graphics", "-i", MACHINE, scratch / "machine.xml"],
        check=True,
        capture_output=True,
    )
    rows = []
    for form, flag in (("a table", ""), ("JSON", "--json")):
        small, large = (f"-H n[1-{hosts}] {flag}" for hosts in (1000, 10000))
        memory: dict[str, float] = {}
        took = medians([small, large], 5, partial(plan_once, scratch, memory))
        cell = f"{milliseconds(took[large])}, {memory[large]:.0f} MB"
        remark = f"{took[large] / took[small]:.1f}x the time of 1,000 hosts"
        rows.append(Row(f"Plan 10,000 hosts of 8 ranks, as {form}", {"rankrun": cell}, remark))
    return rows


def time_step(ranks: int, scratch: Path, launcher: str) -> float:
    script = [str(TORCH_BIN / "python"), str(REPO / "benchmarks/training_step.py")]
    run([*command(launcher, ranks, scratch), *script], scratch, patience=120)
    return float((scratch / "out").read_text().split()[-1])


def training(scratch: Path) -> list[Row]:
    rows = []
    for ranks in (1, 2):
        took = medians(["rankrun", "torchrun", "bare"], 7, partial(time_step, ranks, scratch))
        cells = {name: milliseconds(seconds) for name, seconds in took.items()}
        remark = f"{took['rankrun'] / took['torchrun']:.2f}x torchrun's time"
        remark += f"; {took['rankrun'] / took['bare']:.2f}x that with no launcher"

        rows.append(Row(f"CPU training step, {ranks} rank{'s' * (ranks > 1)}", cells, remark))
    return rows


def job_file(scratch: Path) -> list[Row]:
    xml = scratch / "small.xml"
    subprocess.run(["lstopo-no-graphics", "-i", "core:2 pu:1", xml], check=True)
    start = [RANKRUN, "plan", "--topology", str(xml), "--accelerator", "cpu", "--engine", "ssh"]
    example = str(REPO / "examples/resnet50-mxnet/job.yaml")
    commands = {
        "flags": [*start, "-n", "1", "true"],
        "files": [
            *start,
            "-f",
            example,
            "--site",
            "hemera",
            "--set",
            "data=/d",
            "--set",
            "devices=",
        ],
    }

    def once(case: str) -> float | None:
        times = run(commands[case], scratch)
        return times and times[1] - times[0]

    took = medians(commands, 201, once)
    added = (took["files"] - took["flags"]) * 1000
    return [
        Row(
            "Plan from a job file and a site",
            {"rankrun": milliseconds(took["files"])},
            f"{added:+.1f} ms on flags alone",
        )
    ]
