"""The first forward pass of a shape whose plan was derived, and not measured.

Each block is checked against the bounds that the plan rests on. If one breaks them, the pass is
abandoned there, before the excess can add up.
"""

from bisect import bisect_right
from typing import Any

from torch import nn
from torch.autograd.graph import Node

from ._cached_weights import CachedWeights
from ._footprint import Footprint, footprint_of
from ._graph import next_node_number, nodes_behind, number_of
from ._ledger import Ledger
from ._measure import Measurement
from ._recording import Block, Call
from ._storage import WriteWatch, address
from ._structure import flatten
from ._trial import confine
from ._undo import Undo


class OutOfBounds(BaseException):
    """The model does not do what the plan assumes."""


class Probation:
    def __init__(self, model: nn.Module, call: Call, estimate: Measurement) -> None:
        self._call, self._estimate = call, estimate
        self._undo = Undo(model, call, copies_buffers=estimate.changing_bytes > 0)
        self._given = set(map(address, self._undo.tensors))
        self._first_node = next_node_number()
        self._borders: list[int] = []  # the numbers of nodes at which blocks begin and end
        self._nodes: list[Node] = []
        self._unwritten: list[WriteWatch] = []

    def forward(self, block: Block, call: Call) -> Any:
        index = len(self._borders) // 2
        overwritten = self._estimate.habits[index].overwritten
        self._unwritten += (
            WriteWatch(t) for p, t in enumerate(call.tensors) if p not in overwritten
        )
        cached = CachedWeights().tensors
        given = self._given.union(map(address, cached)) if cached else self._given
        self._borders.append(next_node_number())
        result = block.run(call)
        outputs = flatten(result)[1]
        nodes = nodes_behind(outputs, since=self._borders[-1])
        self._borders.append(next_node_number())
        self._nodes += nodes
        self._check(index, footprint_of(nodes, call.tensors, outputs, given))
        return result

    def finish(self, result: Any) -> None:
        outputs = flatten(result)[1]
        nodes = nodes_behind(outputs, since=self._first_node)
        around = [node for node in nodes if bisect_right(self._borders, number_of(node)) % 2 == 0]
        self._nodes += around
        self._check(-1, footprint_of(around, self._call.tensors, outputs, self._given))
        if any(watch.written() for watch in self._unwritten):
            raise OutOfBounds

    def undo(self) -> None:
        confine(self._nodes, Ledger())  # a hook may have kept a tensor of this pass
        self._undo.restore()

    def _check(self, index: int, found: Footprint) -> None:
        if not found.is_within(self._estimate.footprints[index]):
            raise OutOfBounds
