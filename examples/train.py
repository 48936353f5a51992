"""Train a tiny language model on the CPU. Stop it at any time, and resume it on any number of processes.

pip install torch transformers
tokenbale pack examples/mds -o packed --eos 50256 --length 64
torchrun --nproc-per-node 2 examples/train.py packed run --stop-at 10
python examples/train.py packed run --stop-at 20
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader
from transformers import LlamaConfig, LlamaForCausalLM

import tokenbale


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("dataset")
    parser.add_argument("folder", type=Path, help="where the checkpoint is kept")
    parser.add_argument("--stop-at", type=int, help="the step to stop before (default: after two epochs)")
    parser.add_argument("--batch-size", type=int, default=4, help="rows in a step, on all processes together")
    parser.add_argument("--vocabulary", type=int, default=50257)
    return parser.parse_args()


def tiny_model(vocabulary):
    torch.manual_seed(0)  # every process starts with the same weights
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    return LlamaForCausalLM(LlamaConfig(vocab_size=vocabulary, **sizes))


def total(tensor):
    """The sum over all processes, in place."""
    if dist.is_initialized():
        dist.all_reduce(tensor)
    return tensor


def train_step(model, optimizer, batch):
    """Learn from one batch, and return the mean loss of the tokens that all processes trained on."""
    trained_tokens = total((batch["labels"] != -100).sum())
    # With no attention mask and no cache, the position ids keep the documents of a row apart.
    loss = model(**batch, use_cache=False, num_items_in_batch=trained_tokens).loss
    loss.backward()
    for parameter in model.parameters():
        total(parameter.grad)
    optimizer.step()
    optimizer.zero_grad()
    return total(loss.detach()).item()


def main():
    arguments = parse_arguments()
    rank, world_size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if world_size > 1:
        dist.init_process_group("gloo", os.environ.get("INIT_METHOD"), rank=rank, world_size=world_size)

    rows = tokenbale.open_rows(arguments.dataset)
    batches = rows.batches(arguments.batch_size, seed=1, epochs=2, rank=rank, world_size=world_size)
    model = tiny_model(arguments.vocabulary)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)

    # The step's number is all the state that the data needs.
    checkpoint, start = arguments.folder / "checkpoint.pt", 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        if saved["fingerprint"] != batches.fingerprint:
            raise SystemExit(f"{checkpoint} was trained on other data or in another order. Choose another folder.")
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        start = saved["next_step"]

    for step, batch in enumerate(DataLoader(batches[start : arguments.stop_at], batch_size=None), start):
        numbers = batch.pop("row").tolist()
        loss = train_step(model, optimizer, batch)
        print(f"step {step} rank {rank} loss {loss:.4f} rows {numbers}", flush=True)
        if rank == 0:  # a real run would save less often
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            arguments.folder.mkdir(parents=True, exist_ok=True)
            torch.save(state | {"next_step": step + 1, "fingerprint": batches.fingerprint}, f"{checkpoint}.new")
            os.replace(f"{checkpoint}.new", checkpoint)

    if world_size > 1:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
