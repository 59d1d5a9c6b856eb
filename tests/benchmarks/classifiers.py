"""Classifiers in the shapes of real models, against the classes of Transformers."""

from dataclasses import replace
from pathlib import Path

from measure import Bench, peak_of
from race import race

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
