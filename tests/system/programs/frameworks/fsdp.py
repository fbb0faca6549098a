import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard

dist.init_process_group("gloo")
torch.manual_seed(0)
model = fully_shard(
    torch.nn.Linear(4, 4), mesh=dist.init_device_mesh("cpu", (dist.get_world_size(),))
)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
torch.manual_seed(dist.get_rank())
for _ in range(3):
    model(torch.randn(8, 4)).square().mean().backward()
    optimizer.step()
print(f"world {dist.get_world_size()} weights {model.weight.full_tensor().sum().item()}")
dist.destroy_process_group()
