"""What quantised frozen weights save and cost, on the real SmolLM2-1.7B."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from large import GIB, SMOL
from measure import MIB, PEAK, ROOT, SECONDS, Bench, fitting, in_turns, ratio_of, scratch

BUDGET = 5 * GIB // 4
TEXTS = ("tests/fixtures/pretrained/prose.txt", "docs/guide/fine-tuning.md")
TOKENS = 32  # that are generated


def snug(bench: Bench, verb: str, bits: str, *words: object, **keys: Any) -> Any:
    run = {
        "threads": 2,
        "model": {"type": "transformer", "quantize": bits} | SMOL,
        "data": {"format": "synthetic", "samples": 1, "sequence": 256},
        "train": {"batch": 1, "steps": 3},
        "output": {"dir": False},
    }
    with scratch() as folder:
        (file := Path(folder, "run.json")).write_text(json.dumps(run | keys))
        return bench.snug(verb, file, *words)


def perplexity(bench: Bench) -> None:
    text = {"path": [str(ROOT / name) for name in TEXTS]}
    data = {"format": "text", "sequence": 256, "validation": text} | text
    found = {
        bits: fitting(snug(bench, "eval", bits, data=data))["perplexity"]
        for bits in ("none", "int8", "int4")
    }
    for bits, most in (("int8", 0.01), ("int4", 0.1)):
        rise = found[bits] / found["none"] - 1
        figure = f"{rise:+.2%}, from {found['none']:.2f} to {found[bits]:.2f}"
        bench.report(f"{bits}: perplexity", figure, f"{most:+.0%}", rise <= most)


def training(bench: Bench) -> None:
    least = {
        bits: snug(bench, "plan", bits, memory={"budget": 1})["minimum_budget_bytes"]
        for bits in ("none", "int8", "int4")
    }
    sizes = ", ".join(str(size // MIB) for size in least.values())
    bench.report("least budget: none, int8, int4", f"{sizes} MiB", "", True)

    def train(bits: str, budget: int | None = None) -> Any:
        return fitting(snug(bench, "train", bits, memory={"budget": budget} if budget else {}))

    # The budget also holds too few activations, and what is computed again costs the same with any
    # weights. So one unquantised run gets just as much more as its weights take.
    tight, wide_tight, roomy, wide_roomy = in_turns(
        min(bench.rounds, 3),
        partial(train, "int4", BUDGET),
        partial(train, "none", BUDGET + least["none"] - least["int4"]),
        partial(train, "int4"),
        partial(train, "none"),
    )
    peak = max(run[PEAK] for run in tight)
    figure = f"peak {peak / MIB:.1f} MiB, {tight[0][SECONDS]:.1f} s a step"
    bench.report("int4 in 1.25 GiB", figure, f"{BUDGET // MIB} MiB", peak <= BUDGET)
    ratio, figure = ratio_of(tight, wide_tight)
    bench.report("  against none with the same room", figure, "1.15", ratio <= 1.15)
    ratio, figure = ratio_of(tight, wide_roomy)
    bench.report("  against none with no budget", figure, "1.15", ratio <= 1.15)
    ratio, figure = ratio_of(roomy, wide_roomy)
    bench.report("int4 against none, both with no budget", figure, "1.15", ratio <= 1.15)
    same = tight[0]["loss"] == roomy[0]["loss"]
    figure = "identical" if same else "different"
    bench.report("  the last loss, in both budgets", figure, "identical", same)


def generation(bench: Bench) -> None:
    def generate(bits: str) -> Any:
        words = ["--prompt", "Once upon a time", "--tokens", TOKENS, "--set", "model.lora=null"]
        result = fitting(snug(bench, "generate", bits, *words))
        own = result["own_seconds"]
        return {"a token": own / len(result["token_ids"]), "loading": result["seconds"] - own}

    wide, *quantized = in_turns(
        bench.rounds, *(partial(generate, bits) for bits in ("none", "int8", "int4"))
    )
    for bits, runs in zip(("int8", "int4"), quantized, strict=True):
        for key in ("a token", "loading"):
            figure = f"{ratio_of(runs, wide, key=key)[1]}, against {wide[0][key]:.2f} s"
            bench.report(f"{bits}: generating, {key}", figure, "", True)


def quantized(bench: Bench) -> None:
    """quantized: SmolLM2-1.7B with LoRA on 256 tokens and no disk; times are ratios to BF16's"""
    perplexity(bench)
    training(bench)
    generation(bench)
