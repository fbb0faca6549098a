"""exec, check and sync on 16 hosts of the lab cluster."""

import functools
import time
from pathlib import Path

from lab import cluster, running_lab, time_on_head
from launchers import Row, medians, milliseconds

HOSTS = "node[1-16]"
RANKRUN = "/shared/rankrun"
MAKE_VENV = """
import pathlib, random
for number in range(20_000):
    path = pathlib.Path(f"venv/package{number // 200}/part{number // 10}/{number}.py")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(random.randbytes(1000))
"""
SERIAL_LOOP = "for i in $(seq 16); do rsync --stats -av venv node$i: || exit; done"


def compare_exec(lab: Path) -> list[Row]:
    commands = {
        "pdsh": f"pdsh -R ssh -w {HOSTS} true",
        "new": f"{RANKRUN} exec --ssh-persist 0 -H {HOSTS} true",
        "kept": f"{RANKRUN} exec -H {HOSTS} true",
    }
    time_on_head(lab, commands["kept"])
    took = medians(commands, 7, lambda case: time_on_head(lab, commands[case]))
    return [
        Row(
            f"exec on 16 hosts, on {case} connections",
            {"rankrun": milliseconds(took[case])},
            f"{took[case] / took['pdsh']:.2f}x the {milliseconds(took['pdsh'])} of pdsh",
        )
        for case in ("new", "kept")
    ]


def time_check(lab: Path) -> Row:
    took = medians(["check"], 3, lambda _: time_on_head(lab, f"{RANKRUN} check -H {HOSTS}"))
    return Row("check on 16 hosts", {"rankrun": milliseconds(took["check"])})


def time_sync(lab: Path, is_first: bool, who: str) -> float:
    if is_first:
        cluster(lab, "on", "trainer@head", RANKRUN, "exec", "-H", HOSTS, "rm", "-rf", "venv")
        time.sleep(2)
    command = SERIAL_LOOP if who == "loop" else f"{RANKRUN} sync --ssh-persist 0 -H {HOSTS} venv"
    return time_on_head(lab, command, patience=600)


def compare_sync(lab: Path, is_first: bool) -> Row:
    once = functools.partial(time_sync, lab, is_first)
    took = medians(["rankrun", "loop"], 1 if is_first else 5, once)
    return Row(
        f"sync 20,000 files to 16 hosts, {'the first time' if is_first else 'unchanged'}",
        {"rankrun": milliseconds(took["rankrun"])},
        f"{took['loop'] / took['rankrun']:.2f}x the speed of a loop, at {took['loop']:.1f} s",
    )


def preparing(scratch: Path) -> list[Row]:
    with running_lab(scratch, "16") as lab:
        rows = [*compare_exec(lab), time_check(lab)]
        cluster(lab, "on", "trainer@head", "python3", "-c", MAKE_VENV)
        return [*rows, compare_sync(lab, True), compare_sync(lab, False)]
