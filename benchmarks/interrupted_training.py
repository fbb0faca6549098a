"""DDP training of SqueezeNet with checkpoints, in which the benchmark strikes faults.

Before each step a rank tells the benchmark's socket, and is told what is to befall the rank.
"""

import datetime
import hashlib
import os
import signal
import socket
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torchvision

CHECKPOINT_INTERVAL = 10


def suffer(fault: str) -> None:
    if fault == "exception":
        raise RuntimeError("the benchmark has struck")
    if fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault in ("hang", "lost host"):
        time.sleep(3600)


def main(directory: Path, steps: int, timeout: float) -> None:
    dist.init_process_group("gloo")
    rank, checkpoint, first_step = dist.get_rank(), directory / "checkpoint.pt", 0
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torchvision.models.squeezenet1_1())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
    if checkpoint.exists():
        first_step, weights, momenta = torch.load(checkpoint)
        model.load_state_dict(weights)
        optimizer.load_state_dict(momenta)
    dist.barrier()
    dist.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=timeout))

    benchmark = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    benchmark.connect(str(directory / "socket"))
    for step in range(first_step, steps):
        benchmark.send(f"{socket.gethostname()} {rank} {step}".encode())
        suffer(benchmark.recv(100).decode())
        torch.manual_seed(step * dist.get_world_size() + rank)
        images, labels = torch.randn(4, 3, 48, 48), torch.randint(1000, (4,))
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0:
            print(f"step {step + 1}/{steps} loss {loss.item():.4f}", flush=True)
        if rank == 0 and (step + 1) % CHECKPOINT_INTERVAL == 0:
            torch.save((step + 1, model.state_dict(), optimizer.state_dict()), directory / "draft")
            (directory / "draft").replace(checkpoint)
    benchmark.send(f"{socket.gethostname()} {rank} {steps}".encode())
    weights = b"".join(each.detach().numpy().tobytes() for each in model.parameters())
    (directory / f"weights-{rank}").write_text(hashlib.sha256(weights).hexdigest())
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
