"""The planner and the packer, for graphs and buffers from anywhere."""

import operator
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from ._errors import Error
from ._settings import to_json
from .lib import native


@dataclass(frozen=True)
class Solution:
    schedule: list[str]
    peak: int
    cost: float
    baseline_peak: int
    baseline_cost: float
    strategy: str


@dataclass(frozen=True)
class Packing:
    offsets: list[int]
    height: int
    lower_bound: int  # the most bytes that are live at once


def _checked(seconds: float) -> float:
    if not 0 <= seconds <= 1e6:
        raise Error(f"seconds must be from 0 to 1,000,000, not {seconds}")
    return seconds


def _row(index: int, buffer: tuple[int, int, int]) -> tuple[int, int, int]:
    with suppress(TypeError, ValueError):
        lower, upper, size = map(operator.index, buffer)
        if max(abs(lower), abs(upper), abs(size)) < 2**63:
            return lower, upper, size
    raise Error(f"buffer {index} must be three 64-bit integers, (lower, upper, size), not {buffer}")


def solve(
    nodes: Iterable[Mapping[str, object]],
    budget: int | str,
    *,
    strategy: str = "auto",
    seconds: float = 5,
) -> Solution:
    """The cheapest schedule found that fits, as by `snug solve`; else a BudgetError.

    Each node has a `name`, a `size`, a `cost` and the names of its `inputs`, which come before it.
    """
    named = None if strategy == "auto" else strategy
    found = native.solve(to_json({"nodes": nodes}), str(budget), named, _checked(seconds))
    for warning in found.warnings:
        warnings.warn(warning, stacklevel=2)
    return Solution(
        found.schedule,
        found.peak,
        found.cost,
        found.baseline_peak,
        found.baseline_cost,
        found.strategy,
    )


def pack(
    buffers: Iterable[tuple[int, int, int]],
    capacity: int | str | None = None,
    *,
    seconds: float = 3,
) -> Packing:
    """An offset for each `(lower, upper, size)`, live over `[lower, upper)`, as by `snug pack`.

    Without a capacity it makes the arena as small as it can. With one it may raise BudgetError.
    """
    limit = None if capacity is None else str(capacity)
    rows = [_row(index, buffer) for index, buffer in enumerate(buffers)]
    return Packing(*native.pack(rows, limit, _checked(seconds)))
