"""Snug inside its budget, against PyTorch at its fastest and at its leanest."""

import json
from functools import partial
from statistics import median
from typing import Any

from kernels import peak_flops
from measure import MIB, ROOT, SECONDS, Bench, in_turns, median_step, ratio_of
from pytorch import LEAN_SETTINGS, Setting, fast_settings, in_pytorch, reference_script

TARGETS = {"mlp": 1.0, "resnet": 1.4, "gpt": 1.3, "gpt2": 1.25}
STEPS = {"mlp": 5, "resnet": 12, "gpt": 3, "gpt2": 3}
PEAK = "measured_peak_bytes"


def point(label: object, runs: list[Any]) -> dict[str, Any]:
    peak = max(run[PEAK] for run in runs)
    return {"label": str(label), "seconds": median_step(runs), "mebibytes": peak / MIB}


def show(bench: Bench, found: dict[str, Any], flops: float, peak: float) -> None:
    rate = flops / found["seconds"]
    figure = f"{found['seconds'] * 1e3:,.0f} ms, {found['mebibytes']:,.0f} MiB, "
    figure += f"{rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%}"
    bench.report(f"  {found['label']}", figure, "", True)


def compare(bench: Bench, name: str) -> dict[str, Any]:
    """One run of each setting may misjudge them, so the two fastest both go on to the rounds."""
    pytorch = partial(in_pytorch, bench, name, steps=STEPS[name])
    snug = partial(bench.workload, "train", name, f"train.steps={STEPS[name]}")
    settings = fast_settings("conv2d" in bench.path_of(name).read_text()) + LEAN_SETTINGS
    theirs = {setting: [pytorch(setting)] for setting in settings}
    finalists = sorted(settings, key=lambda setting: theirs[setting][0][SECONDS])[:2]
    first, ours, second, peaks = in_turns(
        bench.rounds,
        partial(pytorch, finalists[0]),
        snug,
        partial(pytorch, finalists[1]),
        partial(peak_flops, bench, json.loads(bench.path_of(name).read_text())["threads"]),
    )
    theirs |= zip(finalists, (first, second), strict=True)
    least, _ = bench.extremes(name)
    points = {
        "PyTorch": [point(setting, runs) for setting, runs in theirs.items()],
        "Snug": [
            point("in its budget", ours),
            point("least budget", [snug(f"memory.budget={least}")]),
        ],
    }
    for runtime, found in points.items():
        print(f"  {name} in {runtime}, of a peak of {median(peaks) / 1e9:.0f} GFLOP/s")
        for each in found:
            show(bench, each, first[0]["flops"], median(peaks))

    fastest = min(first, second, key=median_step)
    speed, figure = ratio_of(fastest, ours)
    bench.report(f"{name}: speed", figure, str(TARGETS[name]), speed >= TARGETS[name])
    used, budget = max(run[PEAK] for run in ours), ours[0]["budget_bytes"]
    eager, leanest = theirs[Setting()][0][PEAK], min(runs[0][PEAK] for runs in theirs.values())
    figure = f"{used / eager:.2f} of eager, {used / leanest:.2f} of leanest"
    bench.report(f"{name}: memory", figure, f"{budget // MIB} MiB", used <= budget)
    return points


def speed(bench: Bench) -> None:
    """speed: step time, peak, and the model's arithmetic as a share of the machine's"""
    points, plot = (ROOT / f"build/time-and-memory.{kind}" for kind in ("json", "svg"))
    found = json.loads(points.read_text()) if points.exists() else {}  # for workloads left out
    for name in bench.workloads:
        found[name] = compare(bench, name)
        points.write_text(json.dumps(found))
    reference_script("plot.py", points, plot)
    print(f"  plotted in {plot}")
