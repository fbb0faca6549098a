"""DDP training in which one rank suffers a fault, under any launcher.

The arguments are the fault, the victim, and a directory in which to say that it has struck.
"""

import ctypes
import os
import random
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist

fault, victim, directory = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])


def raise_error() -> None:
    raise ValueError("bad batch")


def raise_within_finally() -> None:
    try:
        raise_error()
    finally:
        dist.destroy_process_group()
        time.sleep(random.uniform(0, 2))


FAULTS: dict[str, Callable[[], object]] = {
    "exception": raise_error,
    "exception in finally": raise_within_finally,
    "segfault": lambda: ctypes.string_at(0),
    "SIGKILL": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "early exit 0": sys.exit,
    "a sleeping rank": lambda: time.sleep(3600),
    "a stopped rank": lambda: os.kill(os.getpid(), signal.SIGSTOP),
    "a killed agent": lambda: os.kill(os.getppid(), signal.SIGKILL),
}


def main() -> None:
    names = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK")
    rank = int(next(os.environ[name] for name in names if name in os.environ))
    os.environ.setdefault("MASTER_ADDR", "10.77.0.1")
    os.environ.setdefault("MASTER_PORT", "29500")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "eth0")
    torch.set_num_threads(1)
    dist.init_process_group("gloo", rank=rank, world_size=4)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
    for step in range(10**6):
        if step == 5 and rank == victim:
            (directory / "struck").touch()
            FAULTS.get(fault, lambda: None)()
        model(torch.ones(4, 8)).sum().backward()
        print("step", step, flush=True)
        time.sleep(0.05)


main()
