"""Learns a particle's momentum from its position, step by step, without forgetting old steps."""

import argparse
import json
import random
from collections.abc import Iterator

import openpmd_api as io
import torch
import torch.distributed as dist
from mpi4py import MPI
from small_producer import SETTINGS
from torch.nn.parallel import DistributedDataParallel

UPDATES_PER_STEP = 20


class ReplayBuffer:
    """A reservoir: each step that has been seen is equally likely to be in it."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.seen = 0
        self.steps: list[torch.Tensor] = []

    def add(self, step: torch.Tensor) -> None:
        self.seen += 1
        if len(self.steps) < self.size:
            self.steps.append(step)
        elif (place := random.randrange(self.seen)) < self.size:
            self.steps[place] = step

    def mix_with(self, newest: torch.Tensor) -> torch.Tensor:
        return torch.cat([newest, *random.choices(self.steps, k=2)])


def read_steps(path: str) -> Iterator[torch.Tensor]:
    """Rows of position and momentum."""
    series = io.Series(path, io.Access.read_linear, json.dumps(SETTINGS))
    for iteration in series.read_iterations():
        electrons = iteration.particles["e"]
        columns = [electrons[name]["x"].load_chunk() for name in ("position", "momentum")]
        iteration.close()
        yield torch.stack([torch.from_numpy(column).float() for column in columns], dim=1)
    series.close()


def share_stream(path: str) -> Iterator[torch.Tensor]:
    """Rank 0 reads, and deals each step out over MPI."""
    world = MPI.COMM_WORLD
    steps = read_steps(path) if world.rank == 0 else iter(())
    while (step := world.bcast(next(steps, None))) is not None:
        yield step[world.rank :: world.size]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("series")
    parser.add_argument("--type_streamer", choices=["offline", "streaming"], default="offline")
    args = parser.parse_args()

    dist.init_process_group("gloo")
    if MPI.COMM_WORLD.size != dist.get_world_size():
        raise SystemExit("the ranks do not share an MPI world")
    if args.type_streamer == "streaming":
        steps = share_stream(args.series)
    else:
        steps = iter(sorted(read_steps(args.series), key=lambda _: random.random()))

    layers = torch.nn.Linear(1, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1)
    model = DistributedDataParallel(torch.nn.Sequential(*layers))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    replay = ReplayBuffer(8)
    for number, step in enumerate(steps):
        replay.add(step)
        for update in range(UPDATES_PER_STEP):
            batch = replay.mix_with(step)
            loss = torch.nn.functional.mse_loss(model(batch[:, :1]), batch[:, 1:])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if dist.get_rank() == 0 and update == 0:
                print(f"step {number} loss {loss.item():.4f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
