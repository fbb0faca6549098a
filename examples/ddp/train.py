"""Trains a small classifier with DistributedDataParallel. Nothing here is specific to rankrun."""

import argparse
import hashlib
import math

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

ARMS = 3


def spiral_batch(size: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Noisy points on the arms of a spiral, and the arm that each lies on."""
    arm = torch.randint(ARMS, (size,))
    radius = 0.1 + torch.rand(size)
    angle = 2 * math.pi * arm / ARMS + 4 * radius + 0.15 * torch.randn(size)
    return torch.stack([radius * angle.cos(), radius * angle.sin()], dim=1), arm


def make_model(width: int = 64) -> torch.nn.Module:
    return torch.nn.Sequential(
        torch.nn.Linear(2, width),
        torch.nn.ReLU(),
        torch.nn.Linear(width, width),
        torch.nn.ReLU(),
        torch.nn.Linear(width, ARMS),
    )


def train(model: torch.nn.Module, steps: int, batch_size: int, learning_rate: float) -> None:
    optimizer = torch.optim.Adam(model.parameters(), lr=learning_rate)
    for step in range(steps + 1):
        points, arms = spiral_batch(batch_size)
        loss = torch.nn.functional.cross_entropy(model(points), arms)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if dist.get_rank() == 0 and (step % 50 == 0 or step == steps):
            print(f"step {step} loss {loss.item():.4f}")


def fingerprint(model: torch.nn.Module) -> str:
    weights = torch.nn.utils.parameters_to_vector(model.parameters()).tolist()
    return hashlib.sha256(repr(weights).encode()).hexdigest()[:16]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--lr", type=float, default=0.01)
    args = parser.parse_args()

    dist.init_process_group("gloo")
    # Each rank draws its own data, so their weights agree only if gradients are really shared.
    torch.manual_seed(dist.get_rank())
    model = DistributedDataParallel(make_model())
    train(model, args.steps, args.batch_size, args.lr)
    print(f"weights {fingerprint(model)}")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
