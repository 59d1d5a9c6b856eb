"""Snug in float32 inside its budget, against PyTorch at its fastest and at its leanest."""

import json

from measure import MIB, ROOT, Bench, median_step, peak_of, reference_script
from pytorch import Setting, in_pytorch
from race import Runs, in_snug, race, time_and_peak

TARGETS = {"mlp": 1.1, "resnet": 1.6, "gpt": 1.4, "gpt2": 1.2, "smol": 1.2}
LEAN_SETTINGS = [
    Setting(checkpoint=True),
    Setting(tuned_malloc=True, micro_batches=4),
    Setting(checkpoint=True, micro_batches=16),
]
POINTS, PLOT = ROOT / "build/time-and-memory-points.json", ROOT / "build/time-and-memory.svg"


def record(benchmark: str, workload: str, found: dict[str, Runs]) -> None:
    """The plot keeps the earlier points of other workloads, and of the other benchmark."""
    points = json.loads(POINTS.read_text()) if POINTS.exists() else {}
    points.setdefault(workload, {})[benchmark] = [
        {
            "runtime": runtime,
            "label": label,
            "seconds": median_step(runs),
            "mebibytes": peak_of(runs) / MIB,
        }
        for runtime, settings in found.items()
        for label, runs in settings.items()
    ]
    POINTS.write_text(json.dumps(points))


def plot() -> None:
    reference_script("plot.py", POINTS, PLOT)
    print(f"  plotted in {PLOT}")


def speed(bench: Bench) -> None:
    """speed: step time, peak, and the model's arithmetic as a share of the machine's"""
    for name in bench.workloads:
        record("speed", name, race(bench, name, TARGETS.get(name)))
    plot()


def memory(bench: Bench) -> None:
    """memory: one step in each of PyTorch's lean settings, and in Snug's least budget"""
    for name in bench.workloads:
        least, _ = bench.extremes(name)
        ours = [in_snug(bench, name, "train.steps=1", f"memory.budget={least}")]
        theirs = {str(each): [in_pytorch(bench, name, each, steps=1)] for each in LEAN_SETTINGS}
        for label, runs in theirs.items():
            bench.report(f"{name}: {label}", time_and_peak(runs), "", True)
        target = f"{least / MIB:,.0f} MiB"
        bench.report(f"{name}: Snug", time_and_peak(ours), target, peak_of(ours) <= least)
        record("memory", name, {"PyTorch": theirs, "Snug": {"least budget": ours}})
    plot()
