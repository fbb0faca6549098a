"""How fast report reads, and what a sweep adds to its runs."""

import json
import random
import shutil
from functools import partial
from pathlib import Path

from launchers import RANKRUN, Row, medians, milliseconds, run

CHATTER = (
    "2026-01-01 12:00:00.123456: I tensorflow/core/common_runtime/gpu/gpu_device.cc:1351]"
    " Created device /job:localhost/replica:0/task:0/device:GPU:2\n"
)
RUNS = 101


def write_log(path: Path, megabytes: int, chatter: int) -> None:
    """Eight ranks print MXNet's line at each step, each followed by so many other lines."""
    with path.open("w") as log:
        step = 0
        while log.tell() < megabytes * 10**6:
            log.write(
                "".join(
                    f"[1,{line % 8}]<stderr>:2026-01-01 12:00:00,123 Epoch[0]"
                    f" Batch [{step + line // 8}]\tSpeed: {random.uniform(9e3, 1e4):.2f}"
                    f" samples/sec\tLR: 0.1\n{CHATTER * chatter}"
                    for line in range(800)
                )
            )
            step += 100


def time_once(scratch: Path, commands: dict[str, list[str]], name: str) -> float | None:
    shutil.rmtree(scratch / "logs", ignore_errors=True)
    times = run(commands[name], scratch, patience=120)
    return times and times[1] - times[0]


def time_report(scratch: Path, megabytes: int, chatter: int) -> Row:
    log = scratch / "a.log"
    write_log(log, megabytes, chatter)
    peak = ["/usr/bin/time", "-o", f"{scratch}/peak", "-f", "%M"]
    commands = {
        "grep": ["grep", "-cE", "Speed: [0-9.]+ samples/sec", str(log)],
        "rankrun": [*peak, RANKRUN, "report", "--json", str(log)],
    }
    took = medians(commands, 3, partial(time_once, scratch, commands))
    samples = json.loads((scratch / "out").read_text())["cases"][0]["details"][0]["samples"]
    memory = int((scratch / "peak").read_text()) * 1024 / 1e6
    return Row(
        f"report on {megabytes:,} MB with {samples['count']:,} samples",
        {"rankrun": f"{megabytes / took['rankrun']:.0f} MB/s, {memory:.0f} MB"},
        f"{took['rankrun'] / took['grep']:.1f}x the time of grep",
    )


def time_sweep(scratch: Path) -> Row:
    job = ["-n", "2", "echo", '{"throughput": 1}']
    commands = {
        "one": [RANKRUN, "bench", "--repeat", "1", *job],
        "many": [RANKRUN, "bench", "--repeat", str(RUNS), *job],
        "loop": ["sh", "-c", f'for i in $(seq {RUNS}); do "$@"; done', "sh", RANKRUN, *job],
    }
    took = medians(commands, 5, partial(time_once, scratch, commands))
    each = (took["many"] - took["one"]) / (RUNS - 1)
    return Row(
        "Each run of a sweep",
        {"rankrun": milliseconds(each)},
        f"{(each - took['loop'] / RUNS) * 1000:+.1f} ms on a shell loop's;"
        f" {milliseconds(took['one'] - each)} once, to plan and to record the host",
    )


def measuring(scratch: Path) -> list[Row]:
    logs = [(size, chatter) for chatter in (20, 0) for size in (100, 1000)]
    return [*(time_report(scratch, *log) for log in logs), time_sweep(scratch)]
