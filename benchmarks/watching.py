"""Whom rankrun names when real libraries fail, how soon it names a hang, and the hook's cost."""

import json
import random
import re
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from faults import wait_for
from launchers import RANKRUN, REPO, Row, environment, medians, milliseconds, run

BIN = REPO / "build/tools/frameworks/bin"
TRAINING = str(REPO / "benchmarks/library_training.py")
RANKS, RUNS = 3, 3
OWN_ERROR = "batch without labels"
# Each case, and the words that the last screen must have.
CASES = {
    "rich": OWN_ERROR,
    "loguru": OWN_ERROR,
    "Hydra": OWN_ERROR,
    "a distributed checkpoint on a full disk": "full disk",
    "an error in a data loader worker": OWN_ERROR,
    "a killed data loader worker": "killed by signal",
    "an exception group": OWN_ERROR,
    "a culprit that lingers": OWN_ERROR,
    "a culprit that waits within finally": OWN_ERROR,
    "a rank that misses a collective": "has not entered all_reduce",
    "another collective": "called barrier",
    "JAX": OWN_ERROR,
    "Lightning": OWN_ERROR,
    "Hugging Face's Trainer": OWN_ERROR,
}
OFFLINE = ["env", "HF_HUB_OFFLINE=1", "JAX_PLATFORMS=cpu", "TPU_SKIP_MDS_QUERY=1"]


def under_rankrun(place: Path, *options: str) -> list[str]:
    own = ["-n", str(RANKS), "--grace", "2", "--run-dir", f"{place}/run", *options]
    return [*OFFLINE, RANKRUN, *own, "--chdir", str(place), f"{BIN}/python", TRAINING]


def is_named_by_rankrun(scratch: Path, case: str, victim: int, *options: str) -> bool:
    place = Path(tempfile.mkdtemp(dir=scratch))
    if not run([*under_rankrun(place, *options), case, str(victim)], place, 120, status=None):
        return False
    cause = json.loads((place / "run/run.json").read_text())["cause"]
    screen = (place / "err").read_text(errors="replace").rpartition("\nrankrun: ")[2]
    # Under loguru every rank exits with 0, so there is only a warning.
    is_named = cause["rank"] == victim if cause else f"rank {victim} had:" in screen
    return is_named and CASES[case] in screen


def is_named_by_torchrun(scratch: Path, case: str, victim: int) -> bool:
    place = Path(tempfile.mkdtemp(dir=scratch))
    launcher = [f"{BIN}/torchrun", "--master-addr=127.0.0.1", f"--nproc-per-node={RANKS}"]
    run(
        ["env", "-C", str(place), *OFFLINE, *launcher, TRAINING, case, str(victim)],
        place,
        120,
        status=None,
    )
    found = re.search(r"Root Cause[^=]*?rank +: (\d)", (place / "err").read_text(errors="replace"))
    return bool(found and int(found[1]) == victim)


def library_faults(scratch: Path) -> list[Row]:
    rows = []
    for case in CASES:
        victims = random.sample(range(RANKS), RUNS)
        named = sum(is_named_by_rankrun(scratch, case, victim) for victim in victims)
        by_text = is_named_by_rankrun(scratch, case, victims[0], "--no-python-hook")
        cells = {
            "rankrun": f"{named}/{RUNS} named",
            "torchrun": f"{is_named_by_torchrun(scratch, case, victims[0]):d}/1 named",
        }
        rows.append(Row(f"Fault with {case}", cells, f"{by_text:d}/1 without the hook"))
    return rows


def start_training(place: Path, case: str) -> subprocess.Popen[bytes]:
    with (place / "said").open("wb") as said:
        words = [*under_rankrun(place), case, "1"]
        return subprocess.Popen(words, env=environment(place), stdout=said, stderr=said)


def time_naming(scratch: Path) -> Row:
    place = Path(tempfile.mkdtemp(dir=scratch))
    job = start_training(place, "stuck")
    said = (place / "said").read_text
    wait_for(lambda: "rank 1 has not entered" in said(), 180)
    unasked = time.time() - float(re.findall(r"fault at (\S+)", said())[0])
    asked = run([RANKRUN, "ps", "--json", f"{place}/run"], place)
    suspect = json.loads((place / "out").read_text())["health"]["suspect"]
    job.terminate()
    job.wait()
    if not asked or not suspect or suspect["rank"] != 1:
        raise RuntimeError(f"the stuck rank was not named:\n{said()}")
    return Row(
        "A rank is stuck at 10 steps a second, until it is named",
        {"rankrun": f"{unasked:.0f} s"},
        f"ps names it in {milliseconds(asked[1] - asked[0])}",
    )


def watch_healthy_job(scratch: Path, pause: str) -> Row:
    place = Path(tempfile.mkdtemp(dir=scratch))
    status = start_training(place, f"healthy {pause}").wait()
    warnings = (place / "said").read_text().count("the job may be hung")
    return Row(
        f"A healthy job with a 40 s {pause}",
        {"rankrun": f"status {status}"},
        f"{warnings} warned that it may be hung",
    )


def hangs(scratch: Path) -> list[Row]:
    pauses = ("evaluation", "checkpoint", "compilation")
    return [time_naming(scratch), *(watch_healthy_job(scratch, pause) for pause in pauses)]


def time_python(scratch: Path, option: str) -> float | None:
    times = run([RANKRUN, option, "--accelerator", "cpu", f"{BIN}/python", "-c", "pass"], scratch)
    return times and times[1] - times[0]


def python_hook(scratch: Path) -> list[Row]:
    took = medians(("--quiet", "--no-python-hook"), 101, partial(time_python, scratch))
    hooked, plain = took["--quiet"], took["--no-python-hook"]
    return [
        Row(
            "Start and reap one Python with the hook",
            {"rankrun": milliseconds(hooked)},
            f"{(hooked - plain) * 1000:+.1f} ms, {hooked / plain:.2f}x the time without",
        ),
    ]
