"""Gradients of a batch that is too large to go through the model at once."""

import math
import operator
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

from torch import Tensor, nn

from ._errors import Error
from ._fit import Measured, fitted_of, holding, only_measuring
from ._graph import leaves_behind
from ._settings import Paths, settings_text
from ._state import random_state_kept
from ._structure import flatten
from .lib import native

Loss = Callable[..., Tensor | tuple[Tensor, int | Tensor]]


@dataclass(frozen=True)
class Update:
    loss: float  # the mean over counted targets; NaN if none counted
    counted: int
    micro_batches: tuple[int, ...]


class _Sums:
    """Of the weights' gradients. Half precision would soon drop terms, so those sums are wide."""

    def __init__(self, model: nn.Module) -> None:
        self._weights: dict[Tensor, None] = {}  # a set with an order
        self._wide: dict[Tensor, Tensor] = {}
        self._include(model.parameters())

    def add(self, loss: Tensor) -> None:
        self._include(leaves_behind(loss))  # such as those of a head outside the model
        loss.backward()
        self._widen()

    def _include(self, weights: Iterable[Tensor]) -> None:
        for weight in weights:
            if weight not in self._weights:
                self._weights[weight] = weight.grad = None

    def _widen(self) -> None:
        for weight in self._weights:
            if weight.grad is not None and weight.grad.itemsize < 4:
                wide = self._wide.get(weight)
                self._wide[weight] = weight.grad.float() if wide is None else wide.add_(weight.grad)
                weight.grad = None

    def _all(self) -> list[Tensor]:
        return [*self._wide.values(), *(w.grad for w in self._weights if w.grad is not None)]

    def norm(self) -> float:
        return math.hypot(*(float(total.norm()) for total in self._all()))

    def finish(self, divisor: int) -> None:
        for total in self._all():
            total.div_(divisor)
        while self._wide:
            weight, total = self._wide.popitem()
            weight.grad = total.to(weight.dtype)


class Accumulator:
    """Cuts batches into micro-batches, and leaves the whole batch's gradient in each `grad`.

    `batch` is a run file's `train.batch`, and `accumulation` and `plugins` are its keys too. Unless
    they pin the micro-batch, it is the largest that a fitted model can take without recomputing.
    """

    def __init__(
        self,
        model: nn.Module,
        batch: int | None = None,
        *,
        accumulation: Mapping[str, object] | None = None,
        plugins: Paths = (),
    ) -> None:
        self._model = model
        settings = settings_text(plugins, train={"batch": batch}, accumulation=accumulation)
        self._batches = native.Batches(settings)
        if self._batches.micro_batch is None and fitted_of(model) is None:
            raise Error("to pick a micro-batch takes a budget: fit the model, or give micro_batch")

    def next_batch(self) -> int:
        """The samples that the schedule wants in the next update."""
        return self._batches.next_batch()

    def backward(self, loss: Loss, *batch: Any) -> Update:
        """Calls `loss` with each micro-batch: `batch` with its tensors cut along their first axis.

        `loss` calls the model, and returns the mean loss, or that and the number of targets that
        it counted. Earlier gradients are replaced, also of weights outside the model that the loss
        uses. If nothing counts, the model has none.
        """
        structure, tensors = flatten(batch)
        lengths = {len(tensor) if tensor.dim() else 0 for tensor in tensors}
        if len(lengths) != 1:
            shapes = [list(tensor.shape) for tensor in tensors]
            raise Error(f"a batch needs tensors with one number of samples, but has {shapes}")

        def loss_of(first: int, count: int) -> Any:
            return loss(*structure.filled([tensor[first : first + count] for tensor in tensors]))

        totals = native.BatchTotals(samples := lengths.pop())
        with random_state_kept({tensor.device for tensor in tensors}):
            sizes = self._cut(samples, partial(loss_of, 0))
        sums = _Sums(self._model)
        probe = self._batches.probe_samples
        total, done = 0.0, 0
        for size in sizes:
            mean, counted = _mean_and_count(loss_of(done, size), size)
            if counted:
                sums.add(mean * counted)
                total += float(mean.detach()) * counted
            del mean  # or a graph that was not used would last through the next micro-batch
            done += size
            totals.counted += counted
            if done == probe < samples and totals.counted:
                totals.probe_counted = totals.counted
                totals.probe_gradient_norm = sums.norm() / totals.counted
        if totals.counted:
            totals.loss = total / totals.counted
            if probe:  # a norm is a pass over the gradients
                totals.gradient_norm = sums.norm() / totals.counted
            sums.finish(totals.counted if self._batches.mean else 1)
        self._batches.finish(totals)
        return Update(totals.loss, totals.counted, tuple(sizes))

    def state_dict(self) -> dict[str, Any]:
        update, schedule = self._batches.state()
        return {"update": update, "schedule": schedule.hex()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        try:
            update, schedule = operator.index(state["update"]), bytes.fromhex(state["schedule"])
        except (KeyError, TypeError, ValueError) as error:
            raise Error(f"that is not an accumulator's state_dict: {error!r}") from None
        self._batches.restore(update, schedule)

    def _cut(self, samples: int, loss_of: Callable[[int], Any]) -> list[int]:
        for name, module in self._model.named_modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm) and (
                module.training or module.running_mean is None
            ):
                warn = partial(warnings.warn, stacklevel=3)
                return self._batches.cut_for_batch_norm(samples, name, warn)
        fitted = fitted_of(self._model)
        if self._batches.micro_batch or fitted is None:
            return self._batches.cut(samples, self._batches.micro_batch or samples)

        def plain_peak(count: int) -> int:
            try:
                with holding(only_measuring, fitted):
                    loss_of(count)
            except Measured as measured:
                return measured.plain_peak
            raise Error("the loss function did not call the model with gradients enabled")

        self._batches.cut(samples, samples)  # refuses a wrong batch before any measuring
        size = native.pick_micro_batch(samples, fitted.planner.budget, plain_peak)
        return self._batches.cut(samples, size)


def _mean_and_count(result: Any, samples: int) -> tuple[Tensor, int]:
    mean, count = result if isinstance(result, tuple) and len(result) == 2 else (result, samples)
    if isinstance(count, Tensor) and count.numel() == 1:
        count = count.item()
    if not isinstance(mean, Tensor) or mean.numel() != 1 or not isinstance(count, Real):
        raise Error("the loss function must return a scalar tensor, or that and a count")
    if count < 0 or count % 1:
        raise Error(f"the loss function must count a whole number of targets, not {count}")
    return mean, int(float(count))
