"""The sums of the weights' gradients over micro-batches."""

import math
from collections.abc import Iterable

from torch import Tensor

from ._graph import leaves_behind


class Sums:
    """Half precision would soon drop terms, so those sums are wide."""

    def __init__(self, weights: Iterable[Tensor]) -> None:
        self.weights: dict[Tensor, None] = {}  # a set with an order
        self._wide: dict[Tensor, Tensor] = {}
        self._include(weights)

    def add(self, mean: Tensor, count: int) -> None:
        self._include(leaves_behind(mean))  # such as those of a head outside the model
        if count:
            (mean * count).backward()
            self._widen()

    def of(self, weight: Tensor) -> Tensor | None:
        return self._wide.get(weight, weight.grad)

    def replace(self, weight: Tensor, total: Tensor) -> None:
        if weight.itemsize < 4:
            self._wide[weight] = total
        else:
            weight.grad = total

    def norm(self) -> float:
        return math.hypot(*(float(total.norm()) for total in self._all()))

    def divide(self, divisor: int) -> None:
        for total in self._all():
            total.div_(divisor)

    def finish(self) -> None:
        while self._wide:
            weight, total = self._wide.popitem()
            weight.grad = total.to(weight.dtype)

    def _include(self, weights: Iterable[Tensor]) -> None:
        for weight in weights:
            if weight not in self.weights:
                self.weights[weight] = weight.grad = None

    def _widen(self) -> None:
        for weight in self.weights:
            if weight.grad is not None and weight.grad.itemsize < 4:
                wide = self._wide.get(weight)
                self._wide[weight] = weight.grad.float() if wide is None else wide.add_(weight.grad)
                weight.grad = None

    def _all(self) -> list[Tensor]:
        return [total for weight in self.weights if (total := self.of(weight)) is not None]
