"""How time grows with threads, depth and data."""

import json
from functools import partial
from typing import Any

from measure import LARGE_WORKLOADS, SECONDS, Bench, in_turns, ratio_of

TIMES = 10


def threads(bench: Bench) -> None:
    """threads: how many times as fast two are as one"""
    for name in bench.workloads:
        steps = 1 if name in LARGE_WORKLOADS else 3
        run = partial(bench.workload, "train", name, f"train.steps={steps}")
        speed, figure = ratio_of(*in_turns(bench.rounds, partial(run, "threads=1"), run))
        bench.report(name, figure, "1.8", speed >= 1.8)


def deepened(model: Any) -> str:
    """The setting that repeats each of the model's repeated parts ten times as often."""
    if "config" in model:
        key = "n_layer" if "n_layer" in model["config"] else "num_hidden_layers"
        return f"model.config.{key}={model['config'][key] * TIMES}"
    layers = [
        layer | {"times": layer["times"] * TIMES} if layer["type"] == "repeat" else layer
        for layer in model["layers"]
    ]
    return f"model.layers={json.dumps(layers)}"


def grow(bench: Bench, what: str, verb: str, name: str, base: list[str], grown: list[str]) -> None:
    run = partial(bench.workload, verb, name)
    large, small = in_turns(min(bench.rounds, 3), partial(run, *grown), partial(run, *base))
    if not (large[0]["fits"] and small[0]["fits"]):
        bench.report(f"{name}: {what}", "does not fit", "", False)
        return
    growth, figure = ratio_of(large, small, key="seconds" if verb == "plan" else SECONDS)
    if verb == "plan":
        figure += f", to {large[0]['seconds']:.1f} s"
    bench.report(f"{name}: {what}", figure, f"{TIMES}, and 5% for noise", growth <= 1.05 * TIMES)


def recomputing(bench: Bench, name: str, *settings: str) -> list[str]:
    """The whole batch, a quarter of the way from its least budget to its plain peak."""
    whole = [*settings, "accumulation.steps=1"]
    least, plain = bench.extremes(name, *whole)
    budget = (3 * least + plain) // 4
    return [*whole, f"memory.budget={budget}"]


def scaling(bench: Bench) -> None:
    """scaling: how many times as long ten times the depth, or the data, take"""
    for name in bench.workloads:
        run = bench.run_file(name)
        depth = deepened(run["model"])
        tight = recomputing(bench, name), recomputing(bench, name, depth)
        grow(bench, "depth, planning", "plan", name, *tight)
        if name in LARGE_WORKLOADS:  # ten times as deep, it outgrows most laptops
            continue
        budget = f"memory.budget={bench.workload('plan', name)['budget_bytes'] * TIMES}"
        samples, batch = (
            TIMES * count for count in (run["data"]["samples"], run["train"]["batch"])
        )
        data = [f"data.samples={samples}", f"train.batch={batch}"]
        grow(
            bench,
            "depth, a step",
            "train",
            name,
            ["train.steps=3"],
            ["train.steps=1", depth, budget],
        )
        grow(bench, "data, planning", "plan", name, [], data)
        grow(bench, "data, a step", "train", name, ["train.steps=3"], ["train.steps=1", *data])
