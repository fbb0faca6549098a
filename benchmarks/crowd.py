"""Takes a large job through its life, twice, and prints what each part cost as JSON.

usage: crowd.py RANKS WORKLOAD RANKRUN [OPTION...]
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

LINES_PER_RANK = 200
IDLE_SECONDS = 20


class Job:
    def __init__(self, ranks: int, words: list[str]) -> None:
        self.ranks = ranks
        self.peak_megabytes = 0.0
        self.began = time.monotonic()
        self.process = subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        self.proc = Path(f"/proc/{self.process.pid}")
        assert self.process.stdout
        self.output = self.process.stdout.fileno()

    def signal(self, number: int) -> None:
        self.began = time.monotonic()
        self.process.send_signal(number)

    def await_lines(self, per_rank: int) -> float:
        """Only the ranks' lines hold a tilde, and each just one."""
        left, block = self.ranks * per_rank, b""
        while left:
            last, block = block, os.read(self.output, 1 << 20)
            if not block:
                sys.exit(f"the job ended early: {last[-4000:].decode()}")
            left -= block.count(b"~")
        return time.monotonic() - self.began

    def await_end(self, status: int) -> tuple[float, str]:
        while self.process.poll() is None:
            peak = re.search(r"VmHWM:\s+(\d+)", (self.proc / "status").read_text())
            self.peak_megabytes = int(peak[1]) * 1024 / 1e6 if peak else self.peak_megabytes
            time.sleep(0.002)
        took, said = time.monotonic() - self.began, os.read(self.output, 1 << 20).decode()
        if self.process.returncode != status:
            sys.exit(f"the job ended with {self.process.returncode}: {said}")
        return took, said

    def cpu_seconds(self) -> float:
        tasks = self.proc.glob("task/*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9

    def idle_share(self) -> float:
        time.sleep(2)
        before = self.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        return (self.cpu_seconds() - before) / IDLE_SECONDS


def main() -> None:
    ranks, workload, *launcher = int(sys.argv[1]), *sys.argv[2:]
    words = [*launcher, workload, "obey", str(LINES_PER_RANK)]
    figures = {}

    job = Job(ranks, words)
    figures["first start"] = job.await_lines(1)
    job.signal(signal.SIGTERM)
    figures["stop"], _ = job.await_end(128 + signal.SIGTERM)

    job = Job(ranks, words)
    figures["start"] = job.await_lines(1)
    figures["idle"] = job.idle_share()
    job.signal(signal.SIGUSR1)
    figures["output"] = job.await_lines(LINES_PER_RANK)
    figures["cpu"] = job.cpu_seconds()
    job.signal(signal.SIGUSR2)
    figures["failure"], verdict = job.await_end(7)
    if "rank 1 " not in verdict:
        sys.exit(f"the verdict blames another rank: {verdict}")
    figures["verdict"] = len(verdict.splitlines())
    figures["memory"] = job.peak_megabytes
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
