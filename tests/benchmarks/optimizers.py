"""What the optimizers that keep less state save, and what they cost."""

from functools import partial

from measure import MIB, Bench, fitting, in_turns, peak_of, ratio_of
from precision import held_out_loss

TARGETS_MIB = {"adamw": None, "lion": None, "adamw8bit": 900, "adafactor": 768, "sgd": None}


def optimizers(bench: Bench) -> None:
    """optimizers: gpt2 with no disk: each one's least budget, and its step against adamw's"""
    kinds = [f"optimizer.type={kind}" for kind in TARGETS_MIB]
    runs = in_turns(bench.rounds, *(partial(bench.workload, "train", "gpt2", k) for k in kinds))
    for kind, target, own in zip(kinds, TARGETS_MIB.values(), runs, strict=True):
        least, _ = bench.extremes("gpt2", kind)
        tight = fitting(bench.workload("train", "gpt2", kind, f"memory.budget={least}"))
        peak = peak_of([tight])
        met = peak <= least <= (target * MIB if target else least)
        figure = f"{least // MIB} MiB, with a peak of {peak / MIB:.0f}"
        bench.report(f"{kind}: least", figure, f"{target} MiB" if target else "", met)
        bench.report(f"{kind}: step in 2 GiB", ratio_of(own, runs[0])[1], "", True)


def adamw8bit_training(bench: Bench) -> None:
    """adamw8bit_training: SmolLM2's held-out loss, before and after 200 updates on Snug's docs"""
    held_out_loss(bench, "optimizer.type", "adamw", "adamw8bit")
