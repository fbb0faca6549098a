"""What --preload does for the first step, for a restart, and for memory."""

import re
import subprocess
from functools import partial
from pathlib import Path

from launchers import REPO, USUAL_BIN, Row, command, environment, medians, milliseconds, run
from one_host import megabytes

PROGRAM = [str(USUAL_BIN / "python"), str(REPO / "benchmarks/first_step.py")]
TRAINER = [str(USUAL_BIN / "python"), str(REPO / "benchmarks/trainer_step.py")]


def start(launcher: str, ranks: int, scratch: Path, modules: str = "torch") -> list[str]:
    if launcher == "preloaded":
        return [*command("rankrun", ranks, scratch), f"--preload={modules}"]
    words = command(launcher, ranks, scratch)
    return [str(USUAL_BIN / "torchrun"), *words[1:]] if launcher == "torchrun" else words


def times_of(event: str, scratch: Path) -> list[float]:
    return [float(at) for at in re.findall(rf"{event} (\S+)", (scratch / "out").read_text())]


def time_first_step(ranks: int, scratch: Path, launcher: str) -> float | None:
    times = run([*start(launcher, ranks, scratch), *PROGRAM], scratch, patience=120)
    return times and max(times_of("stepped", scratch)) - times[0]


def time_trainer(scratch: Path, launcher: str) -> float | None:
    times = run([*start(launcher, 4, scratch, "auto"), *TRAINER], scratch, patience=120)
    return times and max(times_of("stepped", scratch)) - times[0]


def time_restart(scratch: Path, launcher: str) -> float | None:
    flag = "--max-restarts=1" if launcher == "torchrun" else "--restarts=1"
    times = run(
        [*start(launcher, 4, scratch, "auto"), flag, *PROGRAM, "die"], scratch, patience=120
    )
    return times and max(times_of("stepped", scratch)) - times_of("died", scratch)[0]


def measure_memory(scratch: Path, launcher: str) -> float:
    """Of the ranks and their siblings, among which is the parent."""
    words = [*start(launcher, 4, scratch, "auto"), "--label=none", *PROGRAM, "memory"]
    with subprocess.Popen(
        words, env=environment(scratch), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as job:
        assert job.stdout
        pids = [job.stdout.readline().split()[1].decode() for _ in range(4)]
        agent = subprocess.check_output(["ps", "-o", "ppid=", pids[0]], text=True).strip()
        siblings = subprocess.check_output(["pgrep", "-P", agent], text=True).split()
        size = megabytes([Path("/proc", pid) for pid in siblings])
        job.terminate()
    return size


def compare(work: str, took: dict[str, float]) -> Row:
    ours = took["preloaded"]
    remark = f"{ours / took['torchrun']:.2f}x torchrun's time"
    if "bare" in took:
        remark += f"; {ours / took['bare']:.2f}x that of bare processes"
    remark += f"; {milliseconds(took['rankrun'])} without `--preload`"
    cells = {"rankrun": milliseconds(ours), "torchrun": milliseconds(took["torchrun"])}
    return Row(work, cells, remark)


def preloading(scratch: Path) -> list[Row]:
    names = ["preloaded", "rankrun", "torchrun"]
    time_first_step(1, scratch, "preloaded")  # fills the page cache and compiles the modules
    crowded = medians([*names, "bare"], 3, partial(time_first_step, 4, scratch))
    roomy = medians([*names, "bare"], 3, partial(time_first_step, 2, scratch))
    trainer = medians(names, 3, partial(time_trainer, scratch))
    again = medians(names, 3, partial(time_restart, scratch))
    size = medians(names[:2], 1, partial(measure_memory, scratch))
    return [
        compare("First DDP step with `--preload torch`, 4 ranks on 2 cores", crowded),
        compare("The same with a core per rank", roomy),
        compare("First step of Hugging Face's Trainer with `--preload auto`, 4 ranks", trainer),
        compare("A rank dies, until the next step with `--preload`", again),
        Row(
            "Memory of 4 preloaded ranks and their parent",
            {"rankrun": f"{size['preloaded']:.0f} MB"},
            f"{size['preloaded'] / size['rankrun']:.2f}x the {size['rankrun']:.0f} MB without",
        ),
    ]
