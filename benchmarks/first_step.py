"""One DDP step of SqueezeNet on tiny images. Prints the monotonic clock at each event.

With "die", the last rank of the first attempt then fails. With "memory", ranks only import, and
print their process id.
"""

import os
import sys
import time

import torch
import torch.distributed as dist
import torchvision


def announce(event: str) -> None:
    os.write(1, f"{event} {time.monotonic()}\n".encode())


def join_world(attempt: str) -> None:
    # torchrun's store outlives an attempt, and would hand out the dead ranks' addresses.
    store, rank, size = next(dist.rendezvous("env://"))
    dist.init_process_group(
        "gloo", store=dist.PrefixStore(attempt, store), rank=rank, world_size=size
    )


def step() -> None:
    model = torch.nn.parallel.DistributedDataParallel(torchvision.models.squeezenet1_1())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    model(torch.randn(2, 3, 32, 32)).sum().backward()
    optimizer.step()


def main() -> None:
    if "memory" in sys.argv:
        os.write(1, f"imported {os.getpid()}\n".encode())
        time.sleep(600)
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    join_world(attempt)
    step()
    announce("stepped")
    dist.barrier()
    if "die" in sys.argv and attempt == "0":
        time.sleep(0.5 if dist.get_rank() == dist.get_world_size() - 1 else 600)
        announce("died")
        os._exit(1)
    os._exit(0)  # Python would take seconds to end


if __name__ == "__main__":
    main()
