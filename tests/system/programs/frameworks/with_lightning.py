import lightning
import torch


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 4)

    def training_step(self, batch):
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


model = Model()
trainer = lightning.Trainer(
    accelerator="cpu", devices=1, num_nodes=2, strategy="ddp", max_epochs=1, barebones=True
)
trainer.fit(model, torch.utils.data.DataLoader(torch.randn(16, 4), batch_size=2))
print(f"world {torch.distributed.get_world_size()} weights {model.layer.weight.sum().item()}")
