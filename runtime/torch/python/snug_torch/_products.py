"""Keeps the results of a block's matrix products, so that a recomputation can skip them."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ._storage import address
from ._structure import Structure, flatten
from ._watching import Watcher, written_by

_aten = torch.ops.aten
# None of them draws random numbers, so skipping one shifts no later draw.
_PRODUCTS = {
    _aten.mm.default,
    _aten.addmm.default,
    _aten.convolution.default,
    _aten._scaled_dot_product_flash_attention_for_cpu.default,
}
_BATCHED_PRODUCTS = {_aten.bmm.default, _aten.baddbmm.default}


def _is_worth_keeping(op: Any, args: Any) -> bool:
    if op not in _BATCHED_PRODUCTS:
        return op in _PRODUCTS
    (rows, depth), columns = args[-2].shape[1:], args[-1].shape[2]
    return bool(rows * columns <= depth * (rows + columns))  # not so for attention's scores


class Products:
    def __init__(self) -> None:
        self.results: dict[int, tuple[Structure, list[Tensor]]] = {}  # by their turn

    def tensors(self) -> list[Tensor]:
        return [tensor for _, tensors in self.results.values() for tensor in tensors]

    def forget(self, tensors: Iterable[Tensor]) -> None:
        addresses = set(map(address, tensors))
        for turn, (_, kept) in list(self.results.items()):
            if not addresses.isdisjoint(map(address, kept)):
                del self.results[turn]


class Recorder(Watcher):
    def __init__(self, products: Products) -> None:
        super().__init__()
        self._products = products
        self._turn = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op._schema.is_mutable:
            self._products.forget(written_by(op, args, kwargs))
        result = op(*args, **kwargs)
        if _is_worth_keeping(op, args):
            self._turn += 1
            structure, tensors = flatten(result)
            self._products.results[self._turn] = structure, [t.detach() for t in tensors]
        return result


class Reuser(Watcher):
    """Unless it `keeps` the products, it frees each as it is used.

    `blanks` have no values, and stand for inputs that only those products need.
    """

    def __init__(self, products: Products, keeps: bool, blanks: Iterable[Tensor] = ()) -> None:
        super().__init__()
        self._results, self._keeps = products.results, keeps
        self._blanks = set(map(address, blanks))
        self._turn = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if _is_worth_keeping(op, args):
            self._turn += 1
            if kept := (self._results.get if self._keeps else self._results.pop)(self._turn, None):
                return kept[0].filled([tensor.detach() for tensor in kept[1]])
        if self._blanks and not op.is_view:
            self.require_values(flatten((args, kwargs))[1])
        return op(*args, **kwargs)

    def require_values(self, tensors: Iterable[Tensor]) -> None:
        if not self._blanks.isdisjoint(map(address, tensors)):
            raise NeedsInput


class NeedsInput(BaseException):
    """The block reads its input, and not just the products of it."""
