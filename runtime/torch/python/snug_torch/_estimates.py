"""Bounds what a model needs for shapes that were not measured.

The bytes of a tensor are a product of sizes. Sums and maxima of such products never fall as a size
grows, and are convex on a scale of logarithms. So between two measurements, their geometric mean is
an upper bound. A model that pads or branches by size breaks that rule, which `Probation` notices.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ._footprint import Footprint
from ._measure import Measurement
from ._shapes import Shapes
from .lib import native

_STEP = math.log(1.05)  # sizes this close share an estimate, and so a plan
_SLACK = math.log(1.02)  # for sizes such as "the length less one"
# Kernels pick their scratch memory in steps, which no footprint shows. So the peaks within a block
# are those of an input this many times as large.
_SCRATCH = 2

_TIMES = ("forward_seconds", "product_seconds", "backward_seconds")
_SIZES = ("output", "saved_products", "gradient", "held_forward", "held_backward")
_LEAD_INS = ("lead_in_forward_peak", "lead_in_backward_peak")

Mix = Callable[[float, float], float]


def growth(old: Shapes, new: Shapes) -> float:
    """The most that a tensor gains, if none of its axes is taken to shrink."""
    return max(
        (
            math.prod(after / before for before, after in zip(a, b, strict=True) if after > before)
            for a, b in zip(old, new, strict=True)
        ),
        default=1,
    )


def are_alike(low: Measurement, high: Measurement) -> bool:
    """They differ only in their sizes, or in that `low` keeps more of its products."""

    def traits(each: Measurement) -> object:
        return (
            [replace(habits, products=frozenset()) for habits in each.habits],
            [footprint.pattern for footprint in each.footprints],
            [(b.saves_input, b.saves_output, b.products > 0) for b in each.chain.blocks],
        )

    return traits(low) == traits(high) and all(
        a.products >= b.products for a, b in zip(low.habits, high.habits, strict=True)
    )


def share_between(low: Shapes, high: Shapes, shapes: Shapes) -> float:
    """How far from `low` towards `high` all axes have reached `shapes`, which `high` covers."""
    axes = list(zip(sum(low, ()), sum(high, ()), sum(shapes, ()), strict=True))
    if growth(low, high) == 1 or any(a > b for a, b, _ in axes):
        return 1
    share = max((math.log(c / a) / math.log(b / a) for a, b, c in axes if c > a), default=0)
    span = math.log(growth(low, high))
    return min(_rounded_up(share * span) / span, 1)


def factor_beyond(measured: Shapes, shapes: Shapes) -> float:
    """Attention grows with the square of the length."""
    return math.exp(2 * _rounded_up(math.log(growth(measured, shapes))))


def _rounded_up(logarithm: float) -> float:
    return math.ceil((logarithm + _SLACK) / _STEP) * _STEP


def between(low: Measurement, high: Measurement, share: float) -> Measurement:
    def mean(share: float, a: float, b: float) -> float:
        return float(a * (b / a) ** share) if 0 < a < b and share < 1 else max(a, b)

    further = math.log(_SCRATCH) / math.log(growth(low.shapes, high.shapes)) if share < 1 else 0
    return _mixed(low, high, partial(mean, share), partial(mean, share + further))


def beyond(measured: Measurement, factor: float) -> Measurement:
    return _mixed(measured, measured, lambda a, _: factor * a, lambda a, _: _SCRATCH * factor * a)


def _mixed(low: Measurement, high: Measurement, mix: Mix, mix_peaks: Mix) -> Measurement:
    def size(a: int, b: int) -> int:
        return math.ceil(mix(a, b))

    undo = high.changing_bytes  # the copies by which a pass on probation can be undone
    blocks = []
    for index, (a, b) in enumerate(zip(low.chain.blocks, high.chain.blocks, strict=True)):
        # `products_suffice` stays off, since it may hold for some sizes only.
        block = native.Block(b.name, b.type)
        block.saves_input, block.saves_output = b.saves_input, b.saves_output
        for name in _TIMES:
            setattr(block, name, mix(getattr(a, name), getattr(b, name)))
        block.product_seconds = min(block.product_seconds, block.forward_seconds)
        for name in (*_SIZES, *_LEAD_INS):
            setattr(block, name, size(getattr(a, name), getattr(b, name)))
        # The planner takes apart what is both saved and a product, so each part needs its bound.
        products = size(a.products - a.saved_products, b.products - b.saved_products)
        rest = a.saved - a.saved_products, b.saved - b.saved_products
        if low.habits[index].products != high.habits[index].products:
            rest = min(a.saved, rest[1]), rest[1]
        block.products = products + block.saved_products
        block.saved = size(*rest) + block.saved_products
        block.forward_peak = math.ceil(mix_peaks(a.forward_peak, b.forward_peak))
        block.backward_peak = math.ceil(mix_peaks(a.backward_peak, b.backward_peak))
        block.held_forward += undo
        block.lead_in_forward_peak += undo
        blocks.append(block)
    chain = native.Chain(blocks, size(low.chain.turning_peak, high.chain.turning_peak) + undo)
    footprints = [
        Footprint(b.pattern, *map(size, a[1:], b[1:]))
        for a, b in zip(low.footprints, high.footprints, strict=True)
    ]
    return replace(high, chain=chain, footprints=footprints)
