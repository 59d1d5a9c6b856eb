"""A plan as text, as figures and as a picture."""

import json
from html import escape
from typing import Any

from .lib.native import format_bytes

_WIDTH, _LINE, _LABELS, _VALUES = 640, 20, 120, 90  # in pixels
_KINDS = {
    "parameters": "#0072b2",
    "state": "#56b4e9",
    "gradients": "#009e73",
    "activations": "#e69f00",
    "inputs": "#f0e442",
    "scratch": "#cc79a7",
}
_CAPTIONS = {
    "parameters": "weights",
    "state": "optimizer state",
    "packed_weights": "packed weights",
}
_OVERHEAD = "#999999"


class Plan:
    """Prints as `snug plan` does, and draws in a notebook. `figures` has the keys of its JSON."""

    def __init__(self, summary: str, details: str, figures: str) -> None:
        self._summary, self._details = summary, details
        self.figures: dict[str, Any] = json.loads(figures)
        self.budget_bytes: int = self.figures["budget_bytes"]
        self.predicted_peak_bytes: int = self.figures["predicted_peak_bytes"]
        self.strategy: str = self.figures["strategy"]
        self.batch: int = self.figures["batch"]
        self.micro_batch: int = self.figures["micro_batch"]
        self.extra_compute: float = self.figures["extra_compute"]

    def __repr__(self) -> str:
        return self._summary.rstrip()

    def __str__(self) -> str:
        return (self._summary + self._details).rstrip()

    def _repr_svg_(self) -> str:
        """Bars to one scale: the budget, the peak as the sum of its parts, and each part."""
        by_kind = self.figures["peak_bytes_by_kind"]
        parts = [
            (kind, by_kind[kind], _KINDS.get(kind, _OVERHEAD))
            for kind in _KINDS | by_kind
            if by_kind[kind] > 0
        ]
        scale = (_WIDTH - _LABELS - _VALUES) / max(self.budget_bytes, self.predicted_peak_bytes)
        title = (
            f"strategy {self.strategy}, micro-batches of {self.micro_batch} of {self.batch}, "
            f"{self.extra_compute:.0%} more compute"
        )
        shapes = [
            _text(0, 0, title),
            *_captions(1, "budget", self.budget_bytes),
            _bar(1, 0, self.budget_bytes * scale, "#cccccc"),
            *_captions(2, "peak", self.predicted_peak_bytes),
        ]
        start = 0.0
        for line, (kind, size, colour) in enumerate(parts, 3):
            shapes += _captions(line, _CAPTIONS.get(kind, kind), size)
            shapes += [_bar(each, start, size * scale, colour) for each in (2, line)]
            start += size * scale
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" '
            f'height="{(len(parts) + 3) * _LINE + 4}" font-family="sans-serif" font-size="13">'
            f'<rect width="100%" height="100%" fill="white"/>{"".join(shapes)}</svg>'
        )


def _text(line: int, x: int, words: str, anchor: str = "start") -> str:
    return (
        f'<text x="{x + 4}" y="{line * _LINE + 16}" text-anchor="{anchor}">{escape(words)}</text>'
    )


def _captions(line: int, name: str, size: int) -> list[str]:
    return [_text(line, 0, name), _text(line, _WIDTH - 8, format_bytes(size), "end")]


def _bar(line: int, start: float, width: float, colour: str) -> str:
    return (
        f'<rect x="{_LABELS + start:.1f}" y="{line * _LINE + 4}" width="{max(width, 0.5):.1f}" '
        f'height="{_LINE - 5}" fill="{colour}"/>'
    )
