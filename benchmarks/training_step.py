"""Prints the time of the fastest DDP step of a small convolutional network, on CPUs."""

import os
import time

import torch
import torch.distributed as dist
from torch import nn

WARM_UP, STEPS = 5, 25


def main() -> None:
    dist.init_process_group("gloo")
    widths = [3, 32, 64, 128]
    layers = [
        layer
        for inputs, outputs in zip(widths, widths[1:], strict=False)
        for layer in (nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
    ]
    model = nn.parallel.DistributedDataParallel(
        nn.Sequential(*layers, nn.Flatten(), nn.Linear(128 * 8 * 8, 10))
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    times = []
    for _ in range(WARM_UP + STEPS):
        images, labels = torch.randn(16, 3, 64, 64), torch.randint(10, (16,))
        started = time.perf_counter()
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        times.append(time.perf_counter() - started)
    if dist.get_rank() == 0:
        print("step", min(times[WARM_UP:]), flush=True)
    dist.barrier()
    os._exit(0)  # PyTorch now and then aborts as the interpreter ends, which would spoil the run


if __name__ == "__main__":
    main()
