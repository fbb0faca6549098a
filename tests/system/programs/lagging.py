"""Training in which rank 1 is slow for the reason that the first argument names."""

import gc
import sys
import time

import torch

# DistributedDataParallel would import this module between two collectives. That pause grows with
# the machine's load, and rankrun compares no ranks until three times as long has passed.
import torch._dynamo
import torch.distributed as dist

dist.init_process_group("gloo")
reason = sys.argv[1] if dist.get_rank() == 1 else None
gc.freeze()
garbage = [[] for _ in range(1_000_000)] if reason == "garbage" else []


class Slow(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            time.sleep(0.1 if reason == "loader" else 0)
            yield torch.ones(4)


model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
for step, batch in enumerate(torch.utils.data.DataLoader(Slow())):
    time.sleep(0.05)
    if reason == "garbage":
        gc.collect()
    if reason == "line":
        time.sleep(0.1)
    loss = model(batch).sum()
    loss.backward()
    if dist.get_rank() == 0:
        print(f"step {step} loss {loss.item():.4f}")
