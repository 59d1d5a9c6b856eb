"""Plots step time against peak memory. Usage: plot.py POINTS.json PLOT.svg"""

import json
import sys
from itertools import chain
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

# The first key that a PyTorch setting's label holds gives its name and marker.
SERIES = {
    "checkpoint, micro": ("checkpointed and micro-batched", "P"),
    "checkpoint": ("checkpointed", "s"),
    "micro": ("micro-batched", "D"),
    "compile": ("compiled", "^"),
    "": ("eager", "o"),
}


def draw(axes: Any, name: str, by_benchmark: dict[str, Any]) -> None:
    points: dict[str, list[Any]] = {"PyTorch": [], "Snug": []}
    for point in chain(*by_benchmark.values()):
        points[point["runtime"]].append(point)
    for point in points["PyTorch"]:
        label, marker = next(series for key, series in SERIES.items() if key in point["label"])
        style = {"marker": marker, "color": "#c8552b", "alpha": 0.7, "label": f"PyTorch, {label}"}
        axes.plot(point["mebibytes"], point["seconds"], linestyle="none", **style)
    ours = ([point[key] for point in points["Snug"]] for key in ("mebibytes", "seconds"))
    axes.plot(
        *ours, "*-", markersize=11, color="#1f63b0", label="Snug, in its budget and in the least"
    )
    axes.set(title=name, xlabel="peak resident size, MiB", ylabel="step, seconds")
    axes.update_datalim([(0, 0)])
    axes.autoscale()
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)


def main(source: Path, target: Path) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "snug"})
    workloads = json.loads(source.read_text())
    columns = min(len(workloads), 2)
    rows = -(-len(workloads) // columns)
    figure = Figure(figsize=(9, 0.7 + 3 * rows), layout="constrained")
    for index, (name, points) in enumerate(workloads.items()):
        draw(figure.add_subplot(rows, columns, index + 1), name, points)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    legend = dict(zip(labels, handles, strict=True))
    figure.legend(
        legend.values(), legend.keys(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.savefig(target, metadata={"Date": None})


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
