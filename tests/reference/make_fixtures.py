"""Writes tests/fixtures/pretrained, which tests/command/test_pretrained.py compares Snug with.

Run it as `./dev run-reference python tests/reference/make_fixtures.py [NAME...]`. The expected
values come from float64, so the tests' tolerance is spent on Snug's rounding.
"""

import json
import math
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import oracle
import texts
import torch
from oracle import Json
from safetensors.torch import save_file
from tiny_families import FAMILIES, FIRST_CONTEXT, Family, write_family
from tiny_models import MODELS, Tiny, write_model
from tiny_tokenizer import TILE, family_tokenizer, write_tokenizer

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures/pretrained"
SEQUENCE = 70  # more than one block of attention's queries
PROMPT, TOKENS = " The ferry left in 1874", 12
MARGIN = 0.02


def recorded(weight: torch.Tensor) -> torch.Tensor:
    """Every element, but of a large table one projection of each row. The test has the same."""
    if len(weight) > TILE:
        width = weight.shape[1]
        weight = weight @ torch.arange(1, width + 1, dtype=weight.dtype).sin() / math.sqrt(width)
    return weight.detach().float().flatten().clone()


def write_decisive_model(
    folder: Path, write: Callable[[int], None], tokens: int
) -> oracle.Continuation:
    """Tries seeds until the greedy text is varied and whole, and rounding cannot change it."""
    for seed in range(1000):
        write(seed)
        found = oracle.greedy(oracle.load(folder, torch.float64)[0], folder, PROMPT, TOKENS)
        ids = found.token_ids
        varied = len(ids) == TOKENS and len(set(ids)) > TOKENS // 2
        spread = tokens < TILE or len({token // TILE for token in ids}) > 1
        whole = found.text.isprintable() and found.text.isascii() and max(ids) < tokens - 3
        if varied and whole and spread and found.margin > MARGIN:
            return found
    raise SystemExit(f"no seed suits {folder.name}")


def trained(folder: Path, rows: torch.Tensor, settings: Json) -> Json:
    """Writes the weights beside the folder."""
    model = oracle.load(folder, torch.float64)[0]
    losses = oracle.train(model, rows, settings)
    weights = {name: recorded(weight) for name, weight in model.named_parameters()}
    save_file(weights, folder.with_suffix(f".{settings['optimizer']['type']}.safetensors"))
    return {"settings": settings, "losses": losses, "loss": oracle.loss(model, rows)}


def adapter(folder: Path, lora: Json) -> Json:
    config, shapes = oracle.fresh_adapter(folder, lora)
    kept = {key: config[key] for key in ("peft_type", "r", "lora_alpha", "fan_in_fan_out")}
    targets = sorted(config["target_modules"])
    return {"lora": lora, "config": kept, "targets": targets, "shapes": shapes}


def write_expected(
    folder: Path, continuation: oracle.Continuation, linears: Sequence[str], **more: Json
) -> None:
    model = oracle.load(folder, torch.float64)[0]
    rows = oracle.windows(folder, texts.PROSE, SEQUENCE)
    # A bias of the keys may have no true gradient, and the default eps would blow its rounding up.
    adamw = {"type": "adamw", "lr": 0.01, "eps": 1e-4}
    sgd = {"type": "sgd", "lr": 1.0}
    expected = {
        "config": oracle.NO_DROPOUT.get(model.config.model_type, {}),
        "sequence": SEQUENCE,
        "ids": oracle.encode(folder, texts.VARIED),
        "loss": oracle.loss(model, rows),
        "short_losses": {
            length: oracle.loss(model, oracle.windows(folder, texts.PROSE, length))
            for length in (FIRST_CONTEXT, FIRST_CONTEXT + 1)
        },
        "greedy": asdict(continuation),
        "adamw": trained(folder, rows, {"optimizer": adamw, "train": {"steps": 10, "batch": 2}}),
        "sgd": trained(folder, rows, {"optimizer": sgd, "train": {"steps": 1, "batch": len(rows)}}),
        "default_adapter": adapter(folder, {"rank": 2, "alpha": 3}),
        "full_adapter": adapter(folder, {"rank": 3, "alpha": 2, "targets": linears}),
    } | more
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in expected.items()]
    folder.with_suffix(".json").write_text("{" + ",\n ".join(lines) + "}\n")


def write_tiny(folder: Path, tiny: Tiny) -> None:
    is_gpt2 = tiny.config.model_type == "gpt2"
    write_tokenizer(folder, tiny.tokens, tiny.splitter, joined_merges=is_gpt2)
    continuation = write_decisive_model(folder, partial(write_model, folder, tiny), tiny.tokens)
    write_expected(folder, continuation, tiny.linears)


def write_family_fixture(folder: Path, family: Family) -> None:
    keys = family.published()
    family_tokenizer(family.model_type, keys["vocab_size"]).save_pretrained(folder)
    path = folder / "tokenizer.json"
    compact = json.dumps(json.loads(path.read_bytes()), ensure_ascii=False, separators=(",", ":"))
    path.write_bytes(compact.encode() + b"\n")
    found = write_decisive_model(folder, partial(write_family, folder, keys), keys["vocab_size"])
    switch = keys.get("original_max_position_embeddings")
    if switch and not len(found.prompt_ids) < switch < len(found.prompt_ids) + TOKENS - 2:
        raise SystemExit(f"the greedy text of {folder.name} does not pass the first context")
    write_expected(folder, found, family.linears, published=keys)


def main() -> None:
    torch.set_num_threads(1)
    writers = {name: partial(write_tiny, tiny=tiny) for name, tiny in MODELS.items()} | {
        family.model_type: partial(write_family_fixture, family=family) for family in FAMILIES
    }
    FIXTURES.mkdir(exist_ok=True)
    (FIXTURES / "prose.txt").write_bytes(texts.PROSE.encode())
    (FIXTURES / "varied.txt").write_bytes(texts.VARIED.encode())
    for name in sys.argv[1:] or writers:
        shutil.rmtree(FIXTURES / name, ignore_errors=True)
        writers[name](FIXTURES / name)


if __name__ == "__main__":
    main()
