"""Reports what kernels.cpp measures."""

import json
import math
import os
import subprocess
from collections import defaultdict
from statistics import geometric_mean, median

from measure import Bench


def rates(bench: Bench, pattern: str, repetitions: int, **variables: str) -> dict[str, float]:
    """The median operations, or elements, per second of each case."""
    options = {
        "filter": pattern,
        "repetitions": repetitions,
        "min_time": "0.05s",
        "enable_random_interleaving": "true",
        "format": "json",
    }
    flags = [f"--benchmark_{key}={value}" for key, value in options.items()]
    command = [str(bench.programs / "kernel_benchmark"), *flags]
    runs = json.loads(subprocess.check_output(command, env=os.environ | variables))
    found = defaultdict(list)
    for run in sorted(runs["benchmarks"], key=lambda run: run["per_family_instance_index"]):
        if run["run_type"] == "iteration" and not run.get("skipped"):
            found[run["name"].removesuffix("/real_time")].append(
                run.get("flops") or run["elements"]
            )
    return {name: median(values) for name, values in found.items()}


def peak_flops(bench: Bench, threads: int) -> float:
    return rates(bench, "peak", 5, OMP_NUM_THREADS=str(threads))["peak"]


def kernels(bench: Bench) -> None:
    """kernels: billions of operations or elements a second; where two, Snug's and the library's"""
    found = rates(bench, ".", bench.rounds)
    for own, library in (
        ("linear_snug", "linear_openblas"),
        ("linear_bf16", "linear_onednn"),
        ("convolution_winograd", "convolution_onednn"),
    ):
        shapes = defaultdict(list)
        print(f"  {own} and {library}")
        for name in [name for name in found if name.startswith(own)]:
            # oneDNN has no bf16 product for a processor without the instructions.
            pair = found.pop(name), found.pop(name.replace(own, library), math.nan)
            shapes[" ".join(name.split("/")[1:-1])].append(pair)
        for shape, pairs in shapes.items():  # of the forward product and the two backward
            ours, theirs = (geometric_mean(side) / 1e9 for side in zip(*pairs, strict=True))
            beside = "" if math.isnan(theirs) else f" and {theirs:.0f}: {ours / theirs:.2f}"
            bench.report(shape, f"{ours:.0f}{beside}", "", True)
    for name, rate in sorted(found.items()):
        bench.report(name, f"{rate / 1e9:.3g}", "", True)
