"""`snug solve` and `snug pack` on published problems. Each answer is checked here afresh."""

import csv
import json
import random
import subprocess
import tempfile
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from measure import Bench

# The least extra cost in percent, at 90%, 80% and 70% of the baseline peak, in Table 1 of the
# FastSA paper (Imanishi et al., NeurIPS 2023).
PUBLISHED = {
    "layered100": (0.0, 0.3, None),
    "layered250": (0.0, 0.0, 2.6),
    "layered1000": (0.4, 2.5, 7.4),
    "resnet50": (0.1, 0.3, 0.8),
}


def peak_and_cost(nodes: dict[str, Any], schedule: list[str]) -> tuple[int, float]:
    latest: dict[str, int] = {}
    last_read = list(range(len(schedule)))
    for step, name in enumerate(schedule):
        for source in nodes[name]["inputs"]:
            last_read[latest[source]] = step
        latest[name] = step
    if latest.keys() != nodes.keys():
        raise SystemExit("a schedule leaves out a node")
    changes = [0] * (len(schedule) + 1)
    for step, name in enumerate(schedule):
        changes[step] += nodes[name]["size"]
        changes[last_read[step] + 1] -= nodes[name]["size"]
    return max(accumulate(changes)), sum(nodes[name]["cost"] for name in schedule)


def on_time(bench: Bench, what: str, text: str, verb: str, *flags: object) -> None:
    """Reports how long a problem takes that is too large for its `--seconds`."""
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        seconds = bench.snug(verb, file.name, *flags, "--seconds", 2)["seconds"]
    bench.report(f"{what}, --seconds 2", f"{seconds:.2f} s", "2.2 s", seconds <= 2.2)


def random_graph(count: int) -> str:
    draw = random.Random(1)
    nodes = [
        {
            "name": str(i),
            "size": draw.randint(1, 1000),
            "cost": draw.randint(1, 100),
            "inputs": [str(j) for j in {i - 1, *draw.choices(range(i), k=4)}] if i else [],
        }
        for i in range(count)
    ]
    return json.dumps({"version": 1, "nodes": nodes})


def random_table(count: int) -> str:
    draw = random.Random(1)
    rows = (f"{i},{i},{i + draw.randint(1, 100)},{draw.randint(1, 10**6)}" for i in range(count))
    return "\n".join(["id,lower,upper,size", *rows])


def solve(bench: Bench) -> None:
    """solve: extra cost at a share of the baseline peak"""
    for graph, records in PUBLISHED.items():
        path = bench.data / f"data/graphs/{graph}.json"
        nodes = {node["name"]: node for node in json.loads(path.read_text())["nodes"]}
        baseline_peak, baseline_cost = peak_and_cost(nodes, list(nodes))
        for share, record in zip((90, 80, 70), records, strict=True):
            budget = baseline_peak * share // 100
            result = bench.snug("solve", path, "--budget", budget)
            peak, cost = peak_and_cost(nodes, result.get("schedule", list(nodes)))
            extra = 100 * (cost / baseline_cost - 1)
            found = f"{extra:.2f}%" if peak <= budget else "none found"
            bench.report(
                f"{graph} at {share}%",
                f"{found} in {result['seconds']:.1f} s",
                "none published" if record is None else f"{record}% in 10 s",
                record is None
                or (peak <= budget and round(extra, 1) <= record and result["seconds"] <= 10),
            )
    on_time(bench, "50,000 random nodes", random_graph(50_000), "solve", "--budget", 10**6)


def optimum(bench: Bench) -> None:
    """optimum: random graphs of up to 14 nodes, against an exhaustive search"""
    with tempfile.NamedTemporaryFile() as log:
        flags = ["--gtest_filter=AnnealOptimum.*", f"--gtest_output=json:{log.name}"]
        subprocess.run([bench.programs / "planning_tests", *flags], capture_output=True)
        test = json.loads(Path(log.name).read_text())["testsuites"][0]["testsuite"][0]
    figure = f"{test['optimal']} of {test['cases']}"
    bench.report("optimal", figure, "95%, all valid", "failures" not in test)


def checked_height(table: Path, offsets: dict[str, int]) -> int:
    with table.open() as file:
        rows = [
            (int(row["lower"]), int(row["upper"]), offsets[row["id"]], int(row["size"]))
            for row in csv.DictReader(file)
        ]
    live: list[tuple[int, int, int]] = []
    for lower, upper, offset, size in sorted(rows):
        live = sorted([(offset, size, upper), *(other for other in live if other[2] > lower)])
        if any(below[0] + below[1] > above[0] for below, above in pairwise(live)):
            raise SystemExit(f"{table}: buffers overlap")
    return max(offset + size for _, _, offset, size in rows)


def pack(bench: Bench) -> None:
    """pack: MiniMalloc's challenging instances, and a large model's buffers"""
    capacity = 1_048_576
    for name in "ACDEGIK":
        table = bench.data / f"data/buffers/{name}.csv"
        result = bench.snug("pack", table, "--capacity", capacity)
        fits = result["fits"] and checked_height(table, result["offsets"]) <= capacity
        figure = f"{'fits' if fits else 'none found'} in {result['seconds']:.2f} s"
        bench.report(name, figure, "fits in 10 s", fits and result["seconds"] <= 10)

    table = bench.data / "data/buffers/pangu.csv"
    result = bench.snug("pack", table)
    excess = checked_height(table, result["offsets"]) / result["lower_bound"] - 1
    figure = f"{excess:.2%} over the bound in {result['seconds']:.1f} s"
    bench.report("pangu", figure, "2% in 5 s", excess <= 0.02 and result["seconds"] <= 5)
    on_time(bench, "200,000 random buffers", random_table(200_000), "pack")
