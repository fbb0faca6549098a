"""Fine-tunes a causal language model on a text file. It saves at SIGTERM, and resumes by itself."""

import argparse
import shutil
import signal
import sys
from pathlib import Path
from typing import Any

import torch
import transformers


class Checkpoints(transformers.TrainerCallback):  # type: ignore[misc]
    """Asks for a checkpoint at SIGTERM, and keeps the name of the last whole one in `latest`."""

    def __init__(self, directory: Path) -> None:
        self.pointer = directory / "latest"
        self.told_to_stop = False
        signal.signal(signal.SIGTERM, self.on_sigterm)

    def saved_step(self) -> int:
        return int(self.pointer.read_text().split("-")[1]) if self.pointer.exists() else 0

    def on_sigterm(self, *_: object) -> None:
        self.told_to_stop = True

    def on_step_end(self, args: Any, state: Any, control: Any, **_: object) -> None:
        # The signal reaches the ranks at different moments, but all must stop at the same step.
        stop = torch.tensor(int(self.told_to_stop), device=args.device)
        if torch.distributed.is_initialized():
            torch.distributed.all_reduce(stop)
        if stop:
            control.should_save = control.should_training_stop = True

    def on_save(self, args: Any, state: Any, control: Any, **_: object) -> None:
        # A checkpoint is whole once every rank has written its part.
        if torch.distributed.is_initialized():
            torch.distributed.barrier()
        if not state.is_world_process_zero:
            return
        name = f"checkpoint-{state.global_step}"
        draft = self.pointer.with_suffix(".new")
        draft.write_text(name)
        draft.replace(self.pointer)
        for checkpoint in self.pointer.parent.glob("checkpoint-*"):
            if checkpoint.name != name:
                shutil.rmtree(checkpoint)
        print(f"saved {name}")


def allow_resuming_on_cpus() -> None:
    """With several ranks the Trainer loads its optimizer to "cpu:0", which torch.load refuses."""
    torch.serialization.register_package(
        11, lambda _: None, lambda storage, place: storage if place == "cpu:0" else None
    )


def read_passages(path: Path, tokenizer: Any, length: int) -> list[dict[str, torch.Tensor]]:
    tokens = torch.tensor(tokenizer(path.read_text("utf-8"), verbose=False)["input_ids"])
    if len(tokens) < length:
        sys.exit(f"{path} has {len(tokens)} tokens, and one passage takes {length}")
    passages = tokens.unfold(0, length, length)
    return [{"input_ids": passage, "labels": passage} for passage in passages]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="the text to learn")
    parser.add_argument("out", type=Path, help="the directory for checkpoints and the model")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a directory")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--save-steps", type=int, default=100)
    parser.add_argument("--batch", type=int, default=2, help="passages per rank and step")
    parser.add_argument("--length", type=int, default=64, help="tokens per passage")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    passages = read_passages(args.text, tokenizer, args.length)
    checkpoints = Checkpoints(args.out)
    step = checkpoints.saved_step()
    latest = str(args.out / f"checkpoint-{step}") if step else None
    trainer = transformers.Trainer(
        transformers.AutoModelForCausalLM.from_pretrained(latest or args.model),
        transformers.TrainingArguments(
            str(args.out),
            max_steps=args.steps,
            save_steps=args.save_steps,
            per_device_train_batch_size=args.batch,
            logging_steps=1,
            report_to=[],
            dataloader_pin_memory=torch.cuda.is_available(),
            ddp_find_unused_parameters=False,
        ),
        train_dataset=passages,
        data_collator=transformers.default_data_collator,
        processing_class=tokenizer,
        callbacks=[checkpoints],
    )

    if latest and trainer.is_world_process_zero():
        print(f"resuming from {latest}")
    # Resumed at its last step, the Trainer would make one more.
    if step < args.steps:
        allow_resuming_on_cpus()
        trainer.train(resume_from_checkpoint=latest)
        step = trainer.state.global_step
    finished = step >= args.steps
    if finished:
        trainer.save_model(str(args.out / "model"))
    if finished and trainer.is_world_process_zero():
        print(f"finished after {step} steps")
    trainer.accelerator.end_training()
    sys.exit(0 if finished else 128 + signal.SIGTERM)


if __name__ == "__main__":
    main()
