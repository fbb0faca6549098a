"""One step of Hugging Face's Trainer on a tiny GPT-2. Prints the monotonic clock after the step."""

import os
import time

import datasets
from transformers import (
    GPT2Config,
    GPT2LMHeadModel,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)


class Announcer(TrainerCallback):  # type: ignore[misc]
    def on_step_end(self, *_: object, **__: object) -> None:
        os.write(1, f"stepped {time.monotonic()}\n".encode())


def main() -> None:
    tokens = [list(range(16))] * 16
    Trainer(
        GPT2LMHeadModel(GPT2Config(vocab_size=64, n_embd=32, n_layer=2, n_head=2)),
        TrainingArguments(
            os.environ["HOME"], max_steps=1, use_cpu=True, save_strategy="no", report_to=[]
        ),
        train_dataset=datasets.Dataset.from_dict({"input_ids": tokens, "labels": tokens}),
        callbacks=[Announcer()],
    ).train()
    os._exit(0)  # Python would take seconds to end


if __name__ == "__main__":
    main()
