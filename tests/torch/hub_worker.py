"""Trains a model from the hub, in a process of its own, so that its peak size is its own.

Before each update it waits for a line of input, so that several such processes can take turns.
After each it prints JSON.
"""

import argparse
import json
import random
import re
import sys
import tempfile
import time
from pathlib import Path

import snug_torch
import torch
import transformers
from hub_models import MODELS

BATCH = 4


class Turns(transformers.TrainerCallback):
    """The first update's time includes that of fitting."""

    def __init__(self, model, batch, budget):
        self.model, self.started = model, time.perf_counter()
        if budget:
            snug_torch.fit(model, batch, budget)
        self.owed = time.perf_counter() - self.started

    def on_step_begin(self, *_, **__):
        if not sys.stdin.readline():
            sys.exit()
        self.started = time.perf_counter()

    def on_step_end(self, *_, **__):
        seconds, self.owed = time.perf_counter() - self.started + self.owed, 0
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10
        result = {"seconds": seconds, "peak_bytes": peak}
        if plan := getattr(self.model, "plan", None):
            result |= {key: value for key, value in vars(plan).items() if key != "_text"}
        print(json.dumps(result), flush=True)


def repeat(model, batch, budget):
    optimizer = torch.optim.SGD([w for w in model.parameters() if w.requires_grad], 1e-5)
    turns = Turns(model, batch, budget)
    while True:
        turns.on_step_begin()
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        turns.on_step_end()


def padded(rows):
    tokens = torch.nn.utils.rnn.pad_sequence([row["input_ids"] for row in rows], batch_first=True)
    lengths = torch.tensor([len(row["input_ids"]) for row in rows])
    mask = torch.arange(tokens.shape[1]) < lengths[:, None]
    return {"input_ids": tokens, "attention_mask": mask.long(), "labels": tokens.where(mask, -100)}


def with_trainer(model, updates, budget):
    """On texts with a long tail of lengths, each batch padded to its longest."""
    draw = random.Random(0)
    lengths = (min(4 + int(draw.lognormvariate(3, 0.5)), 96) for _ in range(BATCH * updates))
    rows = [{"input_ids": torch.randint(model.config.vocab_size, [n])} for n in lengths]
    if not budget:  # the same allocator for both, so that it hides none of Snug's own time
        other = torch.nn.Sequential(torch.nn.Linear(1, 1))
        snug_torch.fit(other, torch.ones(1), "1TiB")
    with tempfile.TemporaryDirectory() as folder:
        settings = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=BATCH,
            max_steps=updates,
            save_strategy="no",
            disable_tqdm=True,
            use_cpu=True,
        )
        turns = Turns(model, padded(rows[:BATCH]), budget)
        trainer = transformers.Trainer(model, settings, padded, rows, callbacks=[turns])
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--budget", type=int)
    parser.add_argument("--checkpointing", action="store_true", help="Transformers' own")
    parser.add_argument("--trainer", type=int, metavar="UPDATES", help="on padded batches")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    model, batch = MODELS[arguments.model]()
    if arguments.checkpointing:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    try:
        if arguments.trainer:
            with_trainer(model, arguments.trainer, arguments.budget)
        else:
            repeat(model, batch, arguments.budget)
    except snug_torch.BudgetError as error:
        sys.exit(str(error))
