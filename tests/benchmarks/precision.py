"""How much faster bf16 is, and what it costs in accuracy."""

import json
from functools import partial
from pathlib import Path

from measure import (
    LARGE_WORKLOADS,
    ROOT,
    Bench,
    fitting,
    in_turns,
    processor,
    reference_script,
    scratch,
)
from pretrained import GPT2, SMOL, folder_of
from race import in_snug, judge, race, time_and_peak

# Against PyTorch, by the first of these flags that the processor has.
TARGETS = {
    "amx_bf16": dict.fromkeys(LARGE_WORKLOADS, 1.5),
    "avx512_bf16": {"gpt2": 1.2, "smol": 1.35, "smol_lora": 1.6},
}
PRECISIONS = ("float32", "bf16")


def against_float32(bench: Bench, name: str) -> None:
    runs = (partial(in_snug, bench, name, f"precision={each}") for each in PRECISIONS)
    wide, narrow = in_turns(bench.rounds, *runs)
    bench.report(f"{name} in float32", time_and_peak(wide), "", True)
    bench.report(f"{name} in bf16", time_and_peak(narrow), "", True)
    judge(bench, name, wide, narrow, 0.9)


def bf16(bench: Bench) -> None:
    """bf16: how many times as fast Snug is in bf16"""
    flag = next((flag for flag in TARGETS if flag in processor("flags").split()), None)
    if flag:
        print(f"  with {flag}, against PyTorch's bf16")
    else:
        print("  with no bf16 instructions, against Snug's float32")
    for name in (name for name in bench.workloads if name in LARGE_WORKLOADS):
        if flag:
            race(bench, name, TARGETS[flag][name], bf16=True)
        else:
            against_float32(bench, name)


def bf16_gradient(bench: Bench) -> None:
    """bf16_gradient: the whole gradient's relative L2 distance from PyTorch's in float32"""
    for model, weight_type in ((SMOL, "BF16"), (GPT2, "F32")):  # as they are published
        folder = folder_of(model, weight_type)
        found = json.loads(reference_script("gradients.py", bench.programs, folder))
        name, most = Path(model).name, found["autocast"]
        # This shows that both have the same batch, and that the gradient is recovered.
        bench.report(f"{name}: float32", f"{found['float32']:.1e}", "1e-3", found["float32"] < 1e-3)
        target = f"autocast's {most:.3%}"
        bench.report(f"{name}: bf16", f"{found['bf16']:.3%}", target, found["bf16"] <= most)


def held_out_loss(bench: Bench, key: str, usual: str, other: str) -> None:
    """Tunes SmolLM2 on Snug's docs with two values of a key, and compares the losses."""
    run = {
        "threads": 2,
        "model": {"type": "transformer", "path": str(folder_of(SMOL, "BF16"))},
        "data": {"format": "text", "path": "docs.txt", "sequence": 128, "validation": 0.05},
        "optimizer": {"type": "adamw", "lr": 1e-4, "warmup_steps": 0.1, "schedule": "linear"},
        "train": {"steps": 200, "batch": 1},
        "output": {"dir": False},
    }
    ends = []
    with scratch() as work:
        pages = sorted(ROOT.glob("docs/**/*.md"))
        Path(work, "docs.txt").write_bytes(b"\n".join(page.read_bytes() for page in pages))
        path = Path(work, "run.json")
        path.write_text(json.dumps(run))
        for value in (usual, other):
            before = fitting(bench.snug("eval", path, "--set", f"{key}={value}"))["loss"]
            trained = fitting(bench.snug("train", path, "--set", f"{key}={value}"))
            ends.append(trained["validation_loss"])
            figure = f"{before:.4f} to {ends[-1]:.4f}, in {trained['seconds']:.0f} s"
            bench.report(value, figure, "falls", ends[-1] < before)
    excess = ends[1] / ends[0] - 1
    bench.report(f"{other} against {usual}", f"{excess:+.3%}", "within 0.5%", abs(excess) <= 0.005)


def bf16_training(bench: Bench) -> None:
    """bf16_training: SmolLM2's held-out loss, before and after 200 updates on Snug's docs"""
    held_out_loss(bench, "precision", *PRECISIONS)
