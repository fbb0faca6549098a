import accelerate
import torch

accelerator = accelerate.Accelerator()
layer = torch.nn.Linear(4, 4)
model, optimizer = accelerator.prepare(layer, torch.optim.SGD(layer.parameters(), lr=0.1))
for _ in range(3):
    accelerator.backward(model(torch.randn(8, 4)).square().mean())
    optimizer.step()
print(f"world {accelerator.num_processes} weights {layer.weight.sum().item()}")
accelerator.end_training()
