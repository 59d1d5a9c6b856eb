"""Finds PyTorch's fastest setting for a workload, and alternates it with Snug."""

from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any

from kernels import peak_flops
from measure import (
    MIB,
    SECONDS,
    Bench,
    fitting,
    in_turns,
    median_step,
    peak_of,
    ratio_of,
)
from pytorch import Setting, Trainer

STEPS = defaultdict(lambda: 3, {"mlp": 5, "resnet": 12})  # in a round
Runs = dict[str, list[Any]]  # by the name of their setting


def changes(run: Any, start: Setting) -> list[dict[str, Any]]:
    """What the search tries, in order. Compiling is last, so that it is done only once."""
    model = run["model"]
    has_images = len(model.get("input", [])) == 3 or "freeze_statistics" in model
    return [
        {"tuned_malloc": True},
        *([{"bf16": "pure-bf16"}] if start.bf16 else []),
        {"openblas": True},
        *([{"channels_last": True}] if has_images else []),
        {"compile": True},
    ]


def search(bench: Bench, name: str, start: Setting) -> tuple[Trainer, Runs]:
    """Keeps each change that helps. Every combination would take hours."""
    best = Trainer(bench, name, start)
    tried: Runs = {}
    for change in changes(bench.run_file(name), start):
        pair = best, Trainer(bench, name, replace(best.setting, **change))
        turns = in_turns(2, *(partial(each.run, STEPS[name] // 3) for each in pair))
        # The quicker turn counts, since a new process may still be growing its heap.
        old, new = (min(run[SECONDS] for run in runs) for runs in turns)
        tried |= {str(each.setting): runs for each, runs in zip(pair, turns, strict=True)}
        best, loser = pair if old <= new else pair[::-1]
        loser.close()
    return best, tried


def in_snug(bench: Bench, name: str, *settings: str) -> Any:
    return fitting(bench.workload("train", name, f"train.steps={STEPS[name]}", *settings))


def time_and_peak(runs: list[Any]) -> str:
    return f"{median_step(runs) * 1e3:,.0f} ms, {peak_of(runs) / MIB:,.0f} MiB"


def judge(
    bench: Bench, name: str, theirs: list[Any], ours: list[Any], target: float | None
) -> None:
    speed, figure = ratio_of(theirs, ours)
    bench.report(f"{name}: speed", figure, str(target or ""), speed >= (target or 0))
    used, budget = peak_of(ours), ours[0]["budget_bytes"]
    figure = f"{used / MIB:,.0f} MiB, against {peak_of(theirs) / MIB:,.0f}"
    bench.report(f"{name}: memory", figure, f"{budget // MIB:,} MiB", used <= budget)


def race(bench: Bench, name: str, target: float | None, *, bf16: bool = False) -> dict[str, Runs]:
    """Reports the runs of each runtime, and returns them."""
    best, tried = search(bench, name, Setting(bf16="autocast" if bf16 else ""))
    with closing(best):
        theirs, ours, peaks = in_turns(
            bench.rounds,
            partial(best.run, STEPS[name]),
            partial(in_snug, bench, name, *["precision=bf16"] * bf16),
            partial(peak_flops, bench, bench.run_file(name)["threads"]),
        )
    found = {"PyTorch": tried | {str(best.setting): theirs}, "Snug": {"in its budget": ours}}
    peak = median(peaks)
    for runtime, settings in found.items():
        print(f"  {name} in {runtime}, of a float32 peak of {peak / 1e9:.0f} GFLOP/s")
        for label, runs in settings.items():
            rate = theirs[0]["flops"] / median_step(runs)
            figure = f"{time_and_peak(runs)}, {rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%}"
            bench.report(f"  {label}", figure, "the fastest" if runs is theirs else "", True)
    judge(bench, name, theirs, ours, target)
    return found
