"""DDP training that goes on from its checkpoint at any size. Each of its first two attempts makes
some steps, and then waits to be ended."""

import os
import time
from pathlib import Path

import torch
import torch.distributed as dist

checkpoint = Path("checkpoint")
attempt = int(os.environ["RANKRUN_ATTEMPT"])
dist.init_process_group("gloo")
torch.manual_seed(0)
layers = torch.nn.Linear(8, 1)
if checkpoint.exists():
    layers.load_state_dict(torch.load(checkpoint))
model = torch.nn.parallel.DistributedDataParallel(layers)
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
torch.manual_seed(100 * attempt + dist.get_rank())
for _ in range(30):
    inputs = torch.randn(64, 8)
    loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
if dist.get_rank() == 0:
    torch.save(layers.state_dict(), checkpoint)
    print(f"loss {loss.item():.6f} held with {dist.get_world_size()}")
time.sleep(600 if attempt < 2 else 0)
dist.barrier()
