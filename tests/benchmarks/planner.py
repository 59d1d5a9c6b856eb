"""The planner on whole models: its own speed, and the speed of the plans that it finds."""

import json
import subprocess
import tempfile
from itertools import accumulate
from pathlib import Path
from statistics import quantiles

from measure import MIB, Bench

WHOLE_BATCH = "accumulation.steps=1"


def auto(bench: Bench) -> None:
    """auto: 16 budgets, from the minimum up to room for everything"""
    for name in bench.workloads:
        least, plain = bench.extremes(name)
        most = plain + 8 * MIB
        budgets = [int(least * (most / least) ** (step / 15)) for step in range(16)]
        plans = [bench.workload("plan", name, f"memory.budget={budget}") for budget in budgets]

        seconds = max(plan["seconds"] for plan in plans)
        bench.report(f"{name}: planning", f"at most {seconds:.2f} s", "3 s", seconds < 3)
        times = [plan["predicted_step_seconds"] for plan in plans]
        loss = max(now / best - 1 for now, best in zip(times, accumulate(times, min), strict=True))
        bench.report(f"{name}: more budget", f"at most {loss:.2%} slower", "1%", loss <= 0.01)
        waste = max(
            plan["peak_bytes_by_kind"]["fragmentation"] / plan["arena_bytes"] for plan in plans
        )
        bench.report(f"{name}: fragmentation", f"at most {waste:.2%}", "2%", waste < 0.02)


def chain(bench: Bench) -> None:
    """chain: `optimal` on 1,000 unequal layers"""
    widths = [64 + 16 * (index * index % 23) for index in range(1000)]
    layers = [{"type": "linear", "out": width} for width in widths]
    run = {
        "model": {"type": "sequential", "input": [64], "layers": layers},
        "data": {"format": "synthetic", "samples": 4096},
        "train": {"steps": 1, "batch": 4096},
        "accumulation": {"steps": 1},
        "checkpointing": {"strategy": "optimal"},
        "memory": {"budget": "1GiB"},
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.json")
        path.write_text(json.dumps(run))
        plan = bench.snug("plan", path)
    met = plan["fits"] and plan["recomputed_ops"] > 0 and plan["seconds"] <= 2
    bench.report("planning", f"{plan['seconds']:.2f} s", "2 s", met)


def depth(bench: Bench) -> None:
    """depth: planning a 120-block `gpt` at its minimum, and refusing a 300-block one"""
    deep = "model.config.n_layer=120"
    least, _ = bench.extremes("gpt", deep)
    plan = bench.workload("plan", "gpt", deep, f"memory.budget={least}")
    met = plan["fits"] and plan["seconds"] <= 5
    bench.report("planning", f"{plan['seconds']:.2f} s", "5 s", met)

    words = ["--set", "model.config.n_layer=300", "--set", "memory.budget=32MiB"]
    with tempfile.NamedTemporaryFile() as record:
        command = [bench.programs / "peak", record.name, bench.programs / "snug", "plan"]
        command += [bench.path_of("gpt"), *words]
        refusal = subprocess.run(list(map(str, command)), capture_output=True)
        peak = int(record.read()) / 1024
    bench.report("the refusal's peak", f"{peak:.0f} MiB", "", refusal.returncode == 3)


def budget_for(bench: Bench, activations: int, most: int) -> int:
    """The largest budget, in whole MiB, whose plan holds no more than `activations`."""
    for budget in range(most // MIB * MIB, 0, -2 * MIB):
        plan = bench.workload("plan", "gpt", WHOLE_BATCH, f"memory.budget={budget}")
        if plan["activation_peak_bytes"] <= activations:
            return budget
    raise SystemExit("no plan holds so few activations")


def recomputing(bench: Bench) -> None:
    """recomputing: `gpt` on the whole batch, median time (and quartiles) against `none`"""
    plain = ["checkpointing.strategy=none", "memory.budget=auto"]
    plan = bench.workload("plan", "gpt", WHOLE_BATCH, *plain)
    whole = plan["activation_peak_bytes"]
    for part, most in ((2, 0.1), (4, 0.3)):
        budget = budget_for(
            bench, whole // part, plan["predicted_peak_bytes"] - whole + whole // part
        )
        ratios = []
        for _ in range(15):  # one pair varies by about as much as the difference
            none, tight = (
                bench.workload("train", "gpt", WHOLE_BATCH, "train.steps=3", *settings)
                for settings in (plain, [f"memory.budget={budget}"])
            )
            ratios.append(tight["median_step_seconds"] / none["median_step_seconds"] - 1)
        low, middle, high = quantiles(ratios)
        share = tight["activation_peak_bytes"] / whole
        bench.report(
            f"1/{part} of the activations",
            f"{middle:+.1%} ({low:+.1%} to {high:+.1%}) for {share:.1%}",
            f"{most:+.0%}",
            middle <= most and share <= 1 / part,
        )
