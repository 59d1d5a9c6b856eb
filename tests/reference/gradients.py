"""Prints as JSON how far gradients are from PyTorch's in float32, relative to its L2 norm.

Usage: gradients.py PROGRAMS MODEL_FOLDER
"""

import json
import sys
from pathlib import Path

import oracle
import texts
import torch
from measure import Bench, fitting, scratch
from torch import Tensor

BATCH, SEQUENCE = 2, 64  # small, since autocast is very slow without bf16 instructions
RATE = 2.0**20  # so large that rounding the updated weights loses nothing of the gradient


def weights_of(folder: Path) -> Tensor:
    return torch.nn.utils.parameters_to_vector(oracle.load(folder)[0].parameters()).detach()


def in_snug(bench: Bench, folder: Path, precision: str) -> Tensor:
    """Recovered from one update of plain SGD."""
    family = json.loads((folder / "config.json").read_bytes())["model_type"]
    run = {
        "precision": precision,
        "model": {"type": "transformer", "path": str(folder), "config": oracle.NO_DROPOUT[family]},
        "data": {"format": "text", "path": "prose", "sequence": SEQUENCE, "shuffle": False},
        "optimizer": {"type": "sgd", "lr": RATE},
        "train": {"steps": 1, "batch": BATCH},
        "output": {"dir": "out"},
    }
    with scratch() as work:
        Path(work, "prose").write_bytes(texts.PROSE.encode())
        Path(work, "run.json").write_text(json.dumps(run))
        fitting(bench.snug("train", Path(work, "run.json")))
        return (weights_of(folder) - weights_of(Path(work, "out"))) / RATE


def main(programs: Path, folder: Path) -> None:
    bench = Bench(programs, folder)
    rows = oracle.windows(folder, texts.PROSE, SEQUENCE)[:BATCH]
    exact = oracle.gradient(folder, rows, autocast=False)
    found = {
        name: oracle.distance(in_snug(bench, folder, name), exact) for name in ("float32", "bf16")
    }
    found["autocast"] = oracle.distance(oracle.gradient(folder, rows, autocast=True), exact)
    print(json.dumps(found))


if __name__ == "__main__":
    main(*(Path(word).resolve() for word in sys.argv[1:]))
