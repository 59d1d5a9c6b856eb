"""Saves a model of the hub with weights of one type. Usage: save_model.py NAME F32|BF16 FOLDER"""

import sys
from pathlib import Path

import oracle
import torch


def main(name: Path, weight_type: str, folder: Path) -> None:
    dtype = {"F32": torch.float32, "BF16": torch.bfloat16}[weight_type]
    oracle.load(name, dtype)[0].save_pretrained(folder)
    oracle.tokenizer(name).save_pretrained(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
