"""Start-up, failure, output and footprint on one host."""

import re
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path

from launchers import LAUNCHERS, WORKLOAD, Row, command, environment, medians, milliseconds, run

LINES_PER_RANK = 200_000
WHOLE_LINE = re.compile(rb"\[[^\]]*\](?:<stdout>:|:| )([a-d])\1{98}\n")


def time_no_op(ranks: int, scratch: Path, launcher: str) -> float | None:
    times = run([*command(launcher, ranks, scratch), "/bin/true"], scratch, patience=8)
    return times[1] - times[0] if times else None


def start(scratch: Path) -> list[Row]:
    rows = []
    for ranks in (4, 64):
        once = partial(time_no_op, ranks, scratch)
        took = medians(["bare", "unplaced", *LAUNCHERS[:2]], 101, once) | medians(
            LAUNCHERS[2:], 5, once
        )
        placed, took["rankrun"] = took["rankrun"], took["unplaced"]
        ours = took["rankrun"]
        remark = f"{ours / took['Hydra']:.2f}x Hydra's time"
        remark += f"; {took['torchrun'] / ours:.0f}x faster than torchrun"
        remark += f"; a bare spawn loop takes {milliseconds(took['bare'])}"
        cells = {name: milliseconds(took[name]) if name in took else "hangs" for name in LAUNCHERS}
        rows.append(Row(f"Start and reap {ranks} no-op ranks", cells, remark))
        added = f"{(placed - ours) * 1000:+.1f} ms"
        work = f"Start and reap {ranks} no-op ranks with default placement"
        rows.append(Row(work, {"rankrun": milliseconds(placed)}, added))
    return rows


def failure(scratch: Path) -> list[Row]:
    def once(launcher: str) -> float | None:
        times = run([*command(launcher, 4, scratch), WORKLOAD, "fail"], scratch, 8, status=None)
        failed = re.search(r"failing at (\S+)", (scratch / "out").read_text())
        return times[1] - float(failed[1]) if times and failed else None

    took = medians(LAUNCHERS, 5, once)
    cells = {name: milliseconds(took[name]) if name in took else "over 7 s" for name in LAUNCHERS}
    return [Row("A rank exits 7, until all are gone", cells)]


def time_output(mode: str, scratch: Path, torn: dict[str, int], launcher: str) -> float | None:
    shutil.rmtree(scratch / "logs", ignore_errors=True)
    (scratch / "out").unlink(missing_ok=True)
    times = run(
        [*command(launcher, 4, scratch, labelled=True), WORKLOAD, mode, str(LINES_PER_RANK)],
        scratch,
        60,
    )
    with (scratch / "out").open("rb") as out:
        whole = sum(WHOLE_LINE.fullmatch(line) is not None for line in out)
    torn[launcher] = max(torn.get(launcher, 0), 4 * LINES_PER_RANK - whole)
    return times[1] - times[0] if times else None


def output(scratch: Path) -> list[Row]:
    rows = []
    for mode, manner in (("blocks", "buffered"), ("lines", "one write each")):
        torn: dict[str, int] = {}
        took = medians(LAUNCHERS, 5, partial(time_output, mode, scratch, torn))
        best_peer = min(seconds for name, seconds in took.items() if name != "rankrun")
        cells = {name: f"{milliseconds(took[name])}, {torn[name]} torn" for name in took}
        remark = f"{best_peer / took['rankrun']:.1f}x faster than the best peer"
        rows.append(Row(f"800,000 labelled lines, {manner}", cells, remark))
    return rows


def own_processes(controller: int) -> list[Path]:
    """The controller, its keeper and its agent."""
    family = [Path(f"/proc/{controller}")]
    for _ in range(2):
        child = subprocess.check_output(["pgrep", "-P", family[-1].name], text=True)
        family.append(Path(f"/proc/{int(child)}"))
    return family


def megabytes(family: list[Path]) -> float:
    rollups = "".join((process / "smaps_rollup").read_text() for process in family)
    return (
        sum(int(size) for size in re.findall(r"^Pss: +(\d+)", rollups, re.MULTILINE)) * 1024 / 1e6
    )


def cpu_seconds(family: list[Path]) -> float:
    tasks = [task for process in family for task in process.glob("task/*/schedstat")]
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def watch(program: list[str], scratch: Path, seconds: int) -> tuple[float, float, float]:
    """Memory at the start and at the end, and the share of a core used, while nobody reads."""
    words = [*command("rankrun", 4, scratch), *program]
    with subprocess.Popen(
        words,
        env=environment(scratch),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as job:
        time.sleep(2)
        family = own_processes(job.pid)
        first, used = megabytes(family), cpu_seconds(family)
        time.sleep(seconds)
        result = first, megabytes(family), (cpu_seconds(family) - used) / seconds
        job.terminate()
    return result


def footprint(scratch: Path) -> list[Row]:
    _, idle, share = watch(["sleep", "600"], scratch, 20)
    first, last, _ = watch([WORKLOAD, "blocks", str(10**12)], scratch, 20)
    return [
        Row("Memory with 4 idle ranks", {"rankrun": f"{idle:.1f} MB"}),
        Row(
            "Memory under a stalled reader",
            {"rankrun": f"{first:.1f} MB"},
            f"{last:.1f} MB 20 s later",
        ),
        Row("CPU with 4 idle ranks", {"rankrun": f"{share:.4%}"}, "of one core"),
    ]
