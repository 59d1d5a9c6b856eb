"""The memory behind tensors."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

NOWHERE = 0  # the address of a tensor that is empty, or is no plain array


def address(tensor: Tensor) -> int:
    """Views share it."""
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else NOWHERE


def storages(tensors: Iterable[Tensor]) -> dict[int, int]:
    """The bytes at each address."""
    return {address(t): t.untyped_storage().nbytes() for t in tensors if address(t) != NOWHERE}


def duplicate(tensor: Tensor) -> Tensor:
    """With the same strides, on which the order of a kernel's sums may depend."""
    if tensor.layout != torch.strided:
        return tensor.clone()
    if 0 not in tensor.stride():
        return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)
    distinct = tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]
    copy = tensor.new_empty_strided(distinct.shape, distinct.stride()).copy_(distinct)
    return copy.expand(tensor.shape)


class WriteWatch:
    """Notices writes to a tensor, without keeping its memory alive."""

    def __init__(self, tensor: Tensor) -> None:
        self._alias = tensor.detach()
        self._version = version_of(tensor)
        if tensor.layout == torch.strided and not tensor.is_inference():
            self._alias.data = tensor.new_empty(0)

    def written(self) -> bool:
        return version_of(self._alias) != self._version


def version_of(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


@contextmanager
def saving(pack: Callable[[Tensor], Any], unpack: Callable[[Any], Tensor]) -> Iterator[None]:
    """Hooks for saved tensors. Autograd would keep `pack` alive, and all that it refers to."""
    packs = [pack]
    try:
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: packs[0](tensor), unpack):
            yield
    finally:
        packs.clear()
