"""One host's part in 'check --deep', run by the job's own Python. control/deep_check.c drives it.

The arguments are "cpu" or "auto", and then NAME=VALUE for each variable that the plan gives. A name
that ends in "?" yields to a value that is set already. Each line of input gets one line in answer:

    (at the start)                         ready PORT MACHINE MODEL, or unable WHY
    product SECONDS                        done OPERATIONS_PER_SECOND DEVICE
    all-reduce SECONDS ID RANK HOST PORT   done BYTES_PER_SECOND

The answer to either may also be "error WHAT" or "unable WHY".
"""

from __future__ import annotations

import datetime
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

PATIENCE = datetime.timedelta(seconds=5)
ANSWER_MARK = "rankrun-deep-check "


def answer(*words: object) -> None:
    line = " ".join(" ".join(map(str, words)).split())
    print(f"\n{ANSWER_MARK}{line[:400]}", flush=True)


def read_model() -> str:
    with open("/proc/cpuinfo") as lines:
        return next((line.split(":")[1] for line in lines if line.startswith("model name")), "CPU")


class Host:
    """Each GPU, or else each core, has a matrix and a thread, as not every BLAS uses all cores."""

    def __init__(self, torch: Any, may_use_gpus: bool) -> None:
        self.torch = torch
        self.group: Any = None
        self.has_gpus = may_use_gpus and torch.cuda.is_available()
        if self.has_gpus:
            self.devices = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
            self.model, side, kind = torch.cuda.get_device_name(0), 4096, torch.float16
        else:
            cores = min(torch.get_num_threads(), len(os.sched_getaffinity(0)))
            self.devices = ["cpu"] * cores
            # A product must take long enough for the threads not to queue for the interpreter.
            side, kind = 256 if cores <= 4 else 768, torch.float32
            self.model = f"{read_model()} {side}"
        torch.set_num_threads(1)
        self.matrices = [torch.randn(side, side, dtype=kind, device=each) for each in self.devices]
        self.threads = ThreadPoolExecutor(len(self.devices))
        list(self.threads.map(self.verify_product, self.matrices))
        self.store = torch.distributed.TCPStore(
            "127.0.0.1", 0, is_master=True, timeout=PATIENCE, wait_for_workers=False
        )

    def finish(self, tensor: Any) -> None:
        if self.has_gpus:
            self.torch.cuda.synchronize(tensor.device)

    def verify_product(self, matrix: Any) -> None:
        identity = self.torch.eye(len(matrix), dtype=matrix.dtype, device=matrix.device)
        if not self.torch.allclose(matrix @ identity, matrix, rtol=1e-2, atol=1e-3):
            raise ArithmeticError(f"a matrix product on {matrix.device} gives a wrong result")

    def multiply(self, matrix: Any, began: float, seconds: float) -> float:
        """The mean counts, as a busy neighbour leaves single products their full speed."""
        self.torch.set_num_threads(1)  # OpenMP keeps that for each thread
        count = 0
        while count == 0 or time.perf_counter() - began < seconds:
            self.finish(matrix @ matrix)
            count += 1
        return float(count * 2 * len(matrix) ** 3 / (time.perf_counter() - began))

    def time_product(self, seconds: str) -> tuple[object, ...]:
        multiply = partial(self.multiply, began=time.perf_counter(), seconds=float(seconds))
        rates = list(self.threads.map(multiply, self.matrices))
        if self.has_gpus:
            return min(rates), self.devices[rates.index(min(rates))]
        return sum(rates) / len(rates), "cores"

    def join_pair(self, name: str, rank: int, address: str, port: int) -> Any:
        distributed = self.torch.distributed
        own = self.store if rank == 0 else distributed.TCPStore(address, port, timeout=PATIENCE)
        store = distributed.PrefixStore(name, own)
        if self.has_gpus:
            return distributed.ProcessGroupNCCL(store, rank, 2)
        return distributed.ProcessGroupGloo(store, rank, 2, PATIENCE)

    def time_all_reduce(
        self, seconds: str, name: str, rank: str, address: str, port: str
    ) -> tuple[object, ...]:
        """The fastest counts, as other traffic slows some, and a bad link slows all."""
        group = self.group = self.join_pair(name, int(rank), address, int(port))
        self.torch.set_num_threads(1)
        tensor = self.torch.empty(1 << (24 if self.has_gpus else 20), device=self.devices[0])
        times: list[float] = []
        while len(times) < 2 or tensor[0] == 0:
            tensor.fill_(1)
            tensor[0] = float(sum(times[1:]) > float(seconds))  # so that both stop together
            self.finish(tensor)
            began = time.perf_counter()
            group.allreduce([tensor]).wait()
            self.finish(tensor)
            times.append(time.perf_counter() - began)
        if not (tensor[1:] == 2).all():
            raise ArithmeticError("an all-reduce gives a wrong sum")
        return (4 * len(tensor) / min(times[1:]),)


def perform(work: Callable[..., tuple[object, ...]], words: list[str]) -> tuple[object, ...]:
    try:
        return ("done", *work(*words))
    except Exception as error:
        return ("error", error)


def perform_all_reduce(host: Host, words: list[str]) -> tuple[object, ...]:
    """NCCL would wait for a dead partner for ever, and the host has another partner to meet."""
    results: list[tuple[object, ...]] = []
    thread = threading.Thread(
        target=lambda: results.append(perform(host.time_all_reduce, words)), daemon=True
    )
    thread.start()
    thread.join(PATIENCE.total_seconds() + 2)
    if results:
        return results[0]
    # The kernel that waits would hold up the next all-reduce too.
    if host.has_gpus and not hasattr(host.group, "abort"):
        return ("unable", "an all-reduce hangs, and this PyTorch cannot abort it")
    if host.has_gpus:
        host.group.abort()
    return ("error", "it did not finish")


def set_variables(entries: list[str]) -> None:
    for entry in entries:
        name, value = entry.split("=", 1)
        if not name.endswith("?") or not os.environ.get(name[:-1]):
            os.environ[name.rstrip("?")] = value


def serve() -> None:
    for number in (signal.SIGUSR1, signal.SIGUSR2):  # they are meant for the job's own program
        signal.signal(number, signal.SIG_IGN)
    set_variables(sys.argv[2:])
    try:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # which PyTorch's own setting may not reach
        import torch
        import torch.distributed
    except Exception as error:
        answer("unable", f"{sys.executable} cannot import PyTorch: {error}")
        return
    try:
        host = Host(torch, sys.argv[1] != "cpu")
    except Exception as error:
        answer("error", error)
        return
    with open("/proc/sys/kernel/random/boot_id") as machine:
        answer("ready", host.store.port, machine.read(), host.model)
    for kind, *words in map(str.split, sys.stdin):
        if kind == "product":
            answer(*perform(host.time_product, words))
        else:
            answer(*perform_all_reduce(host, words))


serve()
os._exit(0)  # a thread may still wait for its partner
