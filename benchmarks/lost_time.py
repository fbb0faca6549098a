"""The share of its time that one DDP job spends training, through a seeded schedule of faults."""

import contextlib
import random
import selectors
import shutil
import socket
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from lab import TOOLS, cluster, running_lab, start_on_head
from launchers import REPO, USUAL_BIN, Row

STEPS, RANKS, CHECKPOINT_INTERVAL, SEED = 400, 4, 10, 1
FAULTS = ["exception", "exception", "exception", "kill", "kill", "hang", "hang", "lost host"]
TIMEOUT, GRACE, PATIENCE = 2, 1, 600
RIVALS = ["preloaded", "rankrun", "torchrun", "ft_launcher"]
PARTS = ["the first start", "noticing", "stopping", "starting", "redoing"]
PROGRAM = f"/shared/interrupted_training.py /shared/job {STEPS} {TIMEOUT}"


@dataclass
class Attempt:
    """Times are of the monotonic clock."""

    began: dict[int, float] = field(default_factory=dict)  # when the last rank came to each step
    ended: list[float] = field(default_factory=list)  # of each rank that was not struck
    last_end: float = 0
    fault: str = ""
    struck: float = 0
    struck_step: int = 0


def make_schedule() -> dict[int, tuple[str, int]]:
    """The fault and the host's place among those that run ranks, by step. The first host has
    torchrun's store, which torchrun cannot lose."""
    chance = random.Random(SEED)
    stretch = STEPS // (len(FAULTS) + 1) // CHECKPOINT_INTERVAL * CHECKPOINT_INTERVAL
    return {
        stretch * number + chance.randrange(1, CHECKPOINT_INTERVAL): (
            fault,
            chance.randrange(fault == "lost host", RANKS),
        )
        for number, fault in enumerate(chance.sample(FAULTS, len(FAULTS)), 1)
    }


def on_each_host(launcher: str, flags: str) -> str:
    """The fifth host starts at the loss of a host. A host that waits causes endless restarts."""
    line = (
        f"GLOO_SOCKET_IFNAME=eth0 OMP_NUM_THREADS=1 TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1 {launcher}"
        f" --nnodes {RANKS} --max-restarts 20 --rdzv-backend c10d --rdzv-endpoint 10.77.0.1"
        f" --local-addr 10.77.0.$i {flags} --rdzv-conf is_host=$((i == 1)),keep_alive_interval=1,"
        f"keep_alive_max_attempt={TIMEOUT + 1},last_call_timeout=1 {PROGRAM}"
    )
    return (
        f"start() {{ i=$1; ssh node$i {line}; }}; for i in 1 2 3 4; do start $i & done;"
        " until [ -e /shared/job/lost ]; do sleep 0.2; done; start 5 & wait"
    )


def command(launcher: str) -> str:
    rankrun = (
        f"/shared/rankrun -H 'node[1-5]' --spares 1 --restarts 20 --lost-timeout {TIMEOUT}"
        f" --grace {GRACE} --threads 1 --bind none --venv {USUAL_BIN.parent}"
    )
    return {
        "rankrun": f"{rankrun} {PROGRAM}",
        "preloaded": f"{rankrun} --preload auto {PROGRAM}",
        "torchrun": on_each_host(f"{USUAL_BIN}/torchrun", f"--shutdown-timeout {GRACE}"),
        "ft_launcher": on_each_host(
            f"{TOOLS}/ft-launcher/bin/ft_launcher",
            f"--monitor-interval 0.1 --term-timeout {GRACE} --workers-stop-timeout {GRACE}"
            " --ignore-missing-fault-tol-cfg",
        ),
    }[launcher]


class Observer:
    """Answers the ranks, strikes the faults, and notes the times."""

    def __init__(self, lab: Path) -> None:
        self.lab = lab
        self.schedule = make_schedule()
        self.attempts: list[Attempt] = []
        self.hosts: dict[socket.socket, str] = {}  # of the ranks that are alive
        self.attempt_of: dict[socket.socket, Attempt] = {}
        self.victim: socket.socket | None = None

    def admit(self, rank: socket.socket) -> None:
        if len(self.attempt_of) % RANKS == 0:
            self.attempts.append(Attempt())
        self.attempt_of[rank] = self.attempts[-1]

    def answer(self, rank: socket.socket, host: str, step: int) -> None:
        attempt = self.attempt_of[rank]
        self.hosts[rank] = host
        if not attempt.fault:
            attempt.began[step] = time.monotonic()
        fault, place = self.schedule.get(step, ("", 0))
        if not fault or sorted(self.hosts.values())[place] != host:
            rank.send(b"nothing")
            return
        del self.schedule[step]
        attempt.fault, attempt.struck, attempt.struck_step = fault, time.monotonic(), step
        self.victim = rank
        rank.send(fault.encode())
        if fault == "lost host":
            (self.lab / "shared/job/lost").touch()
            cluster(self.lab, "cut", host)  # so that no peer is told of the end
            cluster(self.lab, "crash", host)

    def note_end(self, rank: socket.socket) -> None:
        attempt = self.attempt_of[rank]
        del self.hosts[rank]
        attempt.last_end = time.monotonic()
        if rank is not self.victim:
            attempt.ended.append(attempt.last_end)

    def is_over(self) -> bool:
        return not self.hosts and bool(self.attempts) and STEPS in self.attempts[-1].began

    def serve(self, listener: socket.socket) -> None:
        deadline = time.monotonic() + PATIENCE
        with selectors.DefaultSelector() as selector:
            selector.register(listener, selectors.EVENT_READ, listener)
            while not self.is_over() and time.monotonic() < deadline:
                for key, _ in selector.select(1):
                    if key.data is listener:
                        rank = listener.accept()[0]
                        self.admit(rank)
                        selector.register(rank, selectors.EVENT_READ, rank)
                        continue
                    words = []
                    with contextlib.suppress(ConnectionError):
                        if words := key.data.recv(100).decode().split():
                            self.answer(key.data, words[0], int(words[2]))
                    if not words:
                        self.note_end(key.data)
                        selector.unregister(key.data)
                        key.data.close()


def split_lost_time(launched: float, attempts: list[Attempt]) -> dict[str, float]:
    lost = dict.fromkeys(PARTS, 0.0)
    lost[PARTS[0]] = min(attempts[0].began.values()) - launched
    for failed, following in zip(attempts, attempts[1:], strict=False):
        resumed = min(following.began.values())
        parts = [
            min(failed.ended) - failed.struck,
            failed.last_end - min(failed.ended),
            resumed - failed.last_end,
            following.began[failed.struck_step] - resumed,
        ]
        print(failed.fault, *(f"{each:.2f}" for each in parts), file=sys.stderr)
        for name, seconds in zip(PARTS[1:], parts, strict=True):
            lost[name] += seconds
    return lost


@dataclass
class Result:
    total: float
    lost: dict[str, float]
    weights: set[str]

    def describe(self) -> str:
        lost = sum(self.lost.values())
        return f"{1 - lost / self.total:.0%} training, {lost:.1f} s lost"


def measure(scratch: Path, launcher: str) -> Result:
    scratch.mkdir()
    with (
        running_lab(scratch, "5") as lab,
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener,
    ):
        job = lab / "shared/job"
        job.mkdir()
        shutil.copy(REPO / "benchmarks/interrupted_training.py", lab / "shared")
        listener.bind(str(job / "socket"))
        listener.listen()
        for path in job, job / "socket":
            path.chmod(0o777)
        observer, launched = Observer(lab), time.monotonic()
        process = start_on_head(
            lab, f"{{ {command(launcher)}; }} >/shared/job/said 2>&1 </dev/null"
        )
        observer.serve(listener)
        if not observer.is_over() or len(observer.attempts) != len(FAULTS) + 1:
            raise RuntimeError(
                f"{launcher} has not come through:\n{(job / 'said').read_text()[-5000:]}"
            )
        weights = {path.read_text() for path in job.glob("weights-*")}
    process.wait()
    total = observer.attempts[-1].began[STEPS] - launched
    return Result(total, split_lost_time(launched, observer.attempts), weights)


def lost_time(scratch: Path) -> list[Row]:
    scratch.chmod(0o755)
    results = {name: measure(scratch / name, name) for name in RIVALS}
    if len(set().union(*(result.weights for result in results.values()))) != 1:
        raise RuntimeError(f"the weights differ: {results}")
    ours, plain, torchrun, nvidia = results.values()

    def ratio(result: Result) -> str:
        return f"{sum(result.lost.values()) / sum(torchrun.lost.values()):.2f}x torchrun's loss"

    def split(name: str) -> Row:
        first, second, third, fourth = (f"{each.lost[name]:.1f} s" for each in results.values())
        cells = {"rankrun": first, "torchrun": third}
        return Row(
            f"Time lost with `--preload auto` in {name}",
            cells,
            f"{second} without `--preload`; ft_launcher {fourth}",
        )

    work = f"DDP on 4 hosts through {len(FAULTS)} faults"
    peer = {"torchrun": torchrun.describe()}
    return [
        Row(f"{work}, with `--preload auto`", {"rankrun": ours.describe(), **peer}, ratio(ours)),
        Row(
            f"{work}, without `--preload`",
            {"rankrun": plain.describe(), **peer},
            f"{ratio(plain)}; ft_launcher {nvidia.describe()}",
        ),
        *map(split, PARTS),
    ]
