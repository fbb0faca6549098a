import deepspeed
import torch

layer = torch.nn.Linear(4, 4)
engine, *_ = deepspeed.initialize(
    model=layer,
    optimizer=torch.optim.SGD(layer.parameters(), lr=0.1),
    config={"train_micro_batch_size_per_gpu": 8},
)
for _ in range(3):
    engine.backward(engine(torch.randn(8, 4)).square().mean())
    engine.step()
print(f"world {torch.distributed.get_world_size()} weights {layer.weight.sum().item()}")
torch.distributed.destroy_process_group()
