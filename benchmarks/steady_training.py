"""Trains a small GPT-2 for ever, with Hugging Face's Trainer or with a loop like nanoGPT's."""

import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
import transformers

LENGTH, BATCH, STEPS = 64, 8, 100_000
CONFIG = transformers.GPT2Config(
    vocab_size=256,
    n_positions=LENGTH,
    n_embd=128,
    n_layer=2,
    n_head=4,
    bos_token_id=0,
    eos_token_id=0,
)
TEXT = torch.tensor(list(Path(transformers.__file__).read_bytes()))


class Passages(torch.utils.data.Dataset):  # type: ignore[misc]
    def __len__(self) -> int:
        return len(TEXT) - LENGTH

    def __getitem__(self, start: int) -> dict[str, torch.Tensor]:
        return dict.fromkeys(("input_ids", "labels"), TEXT[start : start + LENGTH])


def train_with_trainer(model: torch.nn.Module) -> None:
    arguments = transformers.TrainingArguments(
        "unused",
        use_cpu=True,
        max_steps=STEPS,
        per_device_train_batch_size=BATCH,
        learning_rate=1e-3,
        logging_steps=10,
        save_strategy="no",
        report_to=[],
        ddp_find_unused_parameters=False,
    )
    transformers.Trainer(model, arguments, train_dataset=Passages()).train()


def train_in_loop(model: torch.nn.Module) -> None:
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    for step in range(STEPS):
        began = time.time()
        starts = torch.randint(len(TEXT) - LENGTH, (BATCH,))
        batch = torch.stack([TEXT[start : start + LENGTH] for start in starts])
        loss = model(batch, labels=batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if dist.get_rank() == 0:
            print(f"iter {step}: loss {loss.item():.4f}, time {(time.time() - began) * 1000:.2f}ms")


if __name__ == "__main__":
    train = train_with_trainer if sys.argv[1] == "Trainer" else train_in_loop
    train(transformers.GPT2LMHeadModel(CONFIG))
