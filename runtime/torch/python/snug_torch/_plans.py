"""The plans for calls that differ only in their shapes, and when another is worth measuring."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field

from ._errors import BudgetError
from ._estimates import are_alike, between, beyond, factor_beyond, growth, share_between
from ._measure import Measurement
from ._shapes import Shapes
from .lib import native

# Further than this from what was measured, a bound is so loose that measuring costs less.
_MOST_GROWTH = 1.25
_MOST_SHRINKING = 1.5
# Once an estimate has cost this many steps of recomputation, some of which an exact plan may save.
_PATIENCE = 20


@dataclass(frozen=True, repr=False)
class Plan:
    """For one shape of input. It prints as a table of the blocks."""

    budget_bytes: int
    predicted_peak_bytes: int
    plain_peak_bytes: int  # with nothing recomputed
    extra_compute: float  # as a share of the plain forward and backward passes
    strategy: str
    measured: bool  # otherwise its bytes are bounds, derived from other shapes
    _text: str

    def __repr__(self) -> str:
        return self._text


@dataclass
class Planned:
    measurement: Measurement
    blocks: Sequence[native.BlockPlan]
    plan: Plan
    proven: set[Shapes] = field(default_factory=set)  # a forward pass has stayed within its bounds
    steps_recomputed: float = 0


class Plans:
    def __init__(self, planner: native.Planner) -> None:
        self._planner = planner
        self.measurements: dict[Shapes, Measurement] = {}
        self._exact: dict[Shapes, Planned] = {}
        self._derived: dict[tuple[Shapes | None, Shapes, float], Planned | None] = {}
        self._chosen: dict[Shapes, Planned | None] = {}

    def add(self, measurement: Measurement) -> None:
        self.measurements[measurement.shapes] = measurement
        self._chosen.clear()

    def exact(self, shapes: Shapes) -> Planned:
        """For shapes that were measured."""
        if shapes not in self._exact:
            self._exact[shapes] = self._plan(self.measurements[shapes], measured=True)
        return self._exact[shapes]

    def derived(self, shapes: Shapes) -> Planned | None:
        """For one call, unless its shapes are better measured."""
        planned = self._chosen[shapes] = self._chosen.get(shapes) or self._derive(shapes)
        if planned is None or planned.steps_recomputed > _PATIENCE:
            return None
        planned.steps_recomputed += planned.plan.extra_compute
        return planned

    def _derive(self, shapes: Shapes) -> Planned | None:
        known = [each for each in self.measurements.values() if each.can_be_undone]
        if not known:
            return None
        high = min(known, key=lambda m: (growth(m.shapes, shapes), growth(shapes, m.shapes)))
        low, amount = None, growth(high.shapes, shapes)
        if amount > _MOST_GROWTH:
            return None
        if amount > 1:
            amount = factor_beyond(high.shapes, shapes)
        else:
            low, amount = _best_below(known, high, shapes)
            is_loose = amount == 1 and _items(high.shapes) > _MOST_SHRINKING * _items(shapes)
            if is_loose and high.chain.plain_peak > self._planner.budget:
                return None

        key = low.shapes if low else None, high.shapes, amount
        if key not in self._derived:
            estimate = between(low, high, amount) if low else beyond(high, amount)
            try:
                self._derived[key] = self._plan(estimate, measured=False)
            except BudgetError:
                self._derived[key] = None
        return self._derived[key]

    def _plan(self, measurement: Measurement, measured: bool) -> Planned:
        effort = self._planner.full_effort
        if not measured:  # there are many such plans, and each serves a few steps
            step = sum(b.forward_seconds + b.backward_seconds for b in measurement.chain.blocks)
            effort = min(effort, step / 20)
        found = self._planner.plan(measurement.chain, effort)
        summary = found.summary
        for warning in summary.warnings:
            warnings.warn(warning, stacklevel=5)
        note = "" if measured else "\n\nThese are bounds, derived from inputs of other shapes."
        plan = Plan(
            summary.budget_bytes,
            summary.predicted_peak_bytes,
            summary.plain_peak_bytes,
            summary.extra_compute,
            summary.strategy,
            measured,
            summary.text + note,
        )
        return Planned(measurement, found.blocks, plan)


def _items(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes))


def _best_below(
    known: Sequence[Measurement], high: Measurement, shapes: Shapes
) -> tuple[Measurement, float]:
    """With the share of the way from it to `high`. That is `high` itself, if no other helps."""
    options = []
    for low in known:
        share = share_between(low.shapes, high.shapes, shapes)
        span = math.log(growth(low.shapes, high.shapes))
        if share < 1:  # the bound is the looser, the further it is from both
            options.append((-round((1 - share) * span, 1), span, share, low))
    options.sort(key=lambda option: option[:2])
    return next(((low, share) for *_, share, low in options if are_alike(low, high)), (high, 1))
