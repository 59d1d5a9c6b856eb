"""Keeps the results of a block's matrix products, so that a recomputation can skip them."""

from collections.abc import Collection, Iterable
from typing import Any

import torch
from torch import Tensor

from ._storage import address
from ._watching import Watcher, tensors_among, written_by

Result = Tensor | tuple[Tensor, ...]

_aten = torch.ops.aten
# None of them draws random numbers, so skipping one shifts no later draw.
_PRODUCTS = {
    _aten.mm.default,
    _aten.addmm.default,
    _aten.convolution.default,
    _aten._scaled_dot_product_flash_attention_for_cpu.default,
}
_BATCHED_PRODUCTS = {_aten.bmm.default, _aten.baddbmm.default}


def _is_product(op: Any) -> bool:
    return op in _PRODUCTS or op in _BATCHED_PRODUCTS


def _is_worth_keeping(op: Any, args: Any) -> bool:
    if op not in _BATCHED_PRODUCTS:
        return True
    (rows, depth), columns = args[-2].shape[1:], args[-1].shape[2]
    return bool(rows * columns <= depth * (rows + columns))  # not so for attention's scores


def _alias_of(result: Result) -> Result:
    """Autograd gives the result of an op a history, which must not reach the one that is kept."""
    return result.detach() if isinstance(result, Tensor) else tuple(map(Tensor.detach, result))


class Products:
    def __init__(self) -> None:
        self.results: dict[int, Result] = {}  # by their turn

    def tensors(self) -> list[Tensor]:
        return list(tensors_among(self.results.values()))

    def forget(self, tensors: Iterable[Tensor]) -> None:
        addresses = set(map(address, tensors))
        for turn, kept in list(self.results.items()):
            if not addresses.isdisjoint(map(address, tensors_among([kept]))):
                del self.results[turn]


class Recorder(Watcher):
    """It keeps those of `turns`, for which a plan has room, or else picks them by their shapes."""

    def __init__(self, products: Products, turns: Collection[int] | None = None) -> None:
        super().__init__()
        self._products, self._turns = products, turns
        self._turn = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op._schema.is_mutable:
            self._products.forget(written_by(op, args, kwargs))
        result = op(*args, **kwargs)
        if _is_product(op):
            self._turn += 1
            if _is_worth_keeping(op, args) if self._turns is None else self._turn in self._turns:
                self._products.results[self._turn] = _alias_of(result)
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
        if _is_product(op):
            self._turn += 1
            if self._turn in self._results:
                return (
                    _alias_of(self._results[self._turn])
                    if self._keeps
                    else self._results.pop(self._turn)
                )
        if self._blanks and not op.is_view:
            self.require_values(tensors_among((*args, *kwargs.values())))
        return op(*args, **kwargs)

    def require_values(self, tensors: Iterable[Tensor]) -> None:
        if not self._blanks.isdisjoint(map(address, tensors)):
            raise NeedsInput


class NeedsInput(BaseException):
    """The block reads its input, and not just the products of it."""
