"""How time grows with threads, depth and data."""

import json
from functools import partial
from typing import Any

from measure import Bench, in_turns, ratio_of

TIMES = 10


def threads(bench: Bench) -> None:
    """threads: how many times as fast two are as one"""
    for name in bench.workloads:
        run = partial(bench.workload, "train", name, f"train.steps={1 if name == 'gpt2' else 3}")
        speed, figure = ratio_of(*in_turns(bench.rounds, partial(run, "threads=1"), run))
        bench.report(name, figure, "1.8", speed >= 1.8)


def deepened(model: Any) -> str:
    """The setting that repeats each of the model's repeated parts ten times as often."""
    if "config" in model:
        return f"model.config.n_layer={model['config']['n_layer'] * TIMES}"
    layers = [
        layer | {"times": layer["times"] * TIMES} if layer["type"] == "repeat" else layer
        for layer in model["layers"]
    ]
    return f"model.layers={json.dumps(layers)}"


def grow(bench: Bench, what: str, verb: str, name: str, base: list[str], more: list[str]) -> None:
    run = partial(bench.workload, verb, name, *base)
    large, small = in_turns(min(bench.rounds, 3), partial(run, *more), run)
    if not (large[0]["fits"] and small[0]["fits"]):
        bench.report(f"{name}: {what}", "does not fit", "", False)
        return
    growth, figure = ratio_of(
        large, small, key="seconds" if verb == "plan" else "median_step_seconds"
    )
    if verb == "plan":
        figure += f", to {large[0]['seconds']:.1f} s"
    bench.report(f"{name}: {what}", figure, str(TIMES), growth <= TIMES)


def scaling(bench: Bench) -> None:
    """scaling: how many times as long ten times the depth, or the data, take"""
    for name in bench.workloads:
        run = json.loads(bench.path_of(name).read_text())
        budget = bench.workload("plan", name)["budget_bytes"]
        deep = [deepened(run["model"]), f"memory.budget={budget * TIMES}"]
        data = [
            f"{part}.{key}={run[part][key] * TIMES}"
            for part, key in (("data", "samples"), ("train", "batch"))
        ]
        grow(bench, "depth, planning", "plan", name, [], deep)
        grow(bench, "the same, unsplit", "plan", name, ["accumulation.steps=1"], deep)
        if name == "gpt2":  # a second micro-batch makes it keep its gradients, and ten take minutes
            continue
        grow(bench, "depth, a step", "train", name, ["train.steps=1"], deep)
        grow(bench, "data, planning", "plan", name, [], data)
        grow(bench, "data, a step", "train", name, ["train.steps=1"], data)
