"""Deterministic DDP training that goes on from its checkpoint, and prints its weights' digest.

While a file named "hold" exists, it stops advancing at the step that the file names, but goes on
exchanging messages, so that a test can strike at any moment.
"""

import hashlib
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

STEPS = 120
checkpoint = Path(sys.argv[1])
dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
layers = torch.nn.Sequential(
    torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1)
).double()
optimizer = torch.optim.Adam(layers.parameters(), lr=0.01)
first = 0
if checkpoint.exists():
    first, weights, moments = torch.load(checkpoint)
    layers.load_state_dict(weights)
    optimizer.load_state_dict(moments)
# With buckets that are never rebuilt, sums are made in one order before and after a restart.
model = torch.nn.parallel.DistributedDataParallel(layers, find_unused_parameters=True)


def is_held(step):
    held = torch.tensor(
        int(rank == 0 and Path("hold").exists() and step >= int(Path("hold").read_text()))
    )
    dist.all_reduce(held)
    if Path(f"raise-{rank}").exists():
        Path(f"raise-{rank}").unlink()
        raise ValueError("bad batch")
    return held.item()


for step in range(first, STEPS):
    if is_held(step):
        print(f"held in attempt {os.environ['RANKRUN_ATTEMPT']}.")
        while is_held(step):
            pass
    inputs = torch.randn(32, 8, generator=torch.Generator().manual_seed(step * 100 + rank)).double()
    optimizer.zero_grad()
    (model(inputs) - inputs.sum(1, keepdim=True).sin()).square().mean().backward()
    optimizer.step()
    if rank == 0 and step % 7 == 6:
        torch.save((step + 1, layers.state_dict(), optimizer.state_dict()), f"{checkpoint}.new")
        Path(f"{checkpoint}.new").rename(checkpoint)
print(
    "weights",
    hashlib.sha256(repr([each.tolist() for each in layers.parameters()]).encode()).hexdigest(),
)
dist.barrier()
dist.destroy_process_group()
