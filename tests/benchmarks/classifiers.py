"""Classifiers in the shapes of real models, against the classes of Transformers."""

from dataclasses import replace
from pathlib import Path

from measure import MIB, Bench, fitting, peak_of
from race import race, time_and_peak

SPEED, MEMORY = 1.3, 1 / 3


def classifiers(bench: Bench) -> None:
    """classifiers: MiniLM and ResNet-50 in float32, with every weight trained"""
    own = replace(bench, data=Path(__file__).parent, missed=0)
    for name in ("minilm", "resnet50"):
        found = race(own, name, SPEED)
        leanest = min(map(peak_of, found["PyTorch"].values()))
        share = peak_of(found["Snug"]["in its budget"]) / leanest
        figure = f"{share:.2f} of the least of those peaks"
        own.report(f"{name}: memory", figure, f"{MEMORY:.2f}", share <= MEMORY)
    bench.missed += own.missed


def embedding(bench: Bench) -> None:
    """embedding: one update of MiniLM on 1,024 pairs of 64 tokens, with no disk"""
    own = replace(bench, data=Path(__file__).parent)
    settings = ["model.task=embed", "model.config.num_labels=null", "data.samples=1024"]
    settings += ["data.sequence=64", "train.batch=1024", "train.steps=1"]
    run = fitting(own.workload("train", "minilm", *settings))
    budget = run["budget_bytes"]
    figure = f"{time_and_peak([run])}, of {run['plain_peak_bytes'] / MIB:,.0f} unsplit"
    bench.report("minilm", figure, f"{budget // MIB} MiB", peak_of([run]) <= budget)
