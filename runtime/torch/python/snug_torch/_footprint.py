"""What a stretch of the forward pass leaves in memory, as far as that shows without a profiler."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.autograd.graph import Node

from ._graph import saved_by
from ._storage import address, storages


class Footprint(NamedTuple):
    pattern: object  # the same for runs that differ only in their sizes
    own_bytes: int  # of what it saved and returned
    argument_bytes: int

    def is_within(self, limit: "Footprint") -> bool:
        return (
            self.pattern == limit.pattern
            and self.own_bytes <= limit.own_bytes
            and self.argument_bytes <= limit.argument_bytes
        )


def footprint_of(
    nodes: Iterable[Node],
    arguments: Sequence[Tensor],
    outputs: Sequence[Tensor],
    given: Collection[int],
) -> Footprint:
    """`given` are the addresses of what it did not allocate, beside its arguments."""
    unpacked = (getattr(packed, "tensor", packed) for packed in saved_by(nodes))
    saved = [tensor for tensor in unpacked if isinstance(tensor, Tensor)]
    sizes = storages([*saved, *outputs])
    places = set(map(address, arguments))
    saves_arguments = not places.isdisjoint(storages(saved))
    return Footprint(
        (len(saved), len(arguments), len(outputs), saves_arguments),
        sum(size for place, size in sizes.items() if place not in places and place not in given),
        sum(tensor.nbytes for tensor in arguments if tensor.layout == torch.strided),
    )
