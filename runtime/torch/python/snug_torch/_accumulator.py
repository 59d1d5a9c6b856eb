"""Gradients of a batch that is too large to go through the model at once."""

import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.weak import WeakIdKeyDictionary

from ._errors import Error
from ._fit import Fitted, Measured, fitted_of, holding, only_measuring
from ._ranks import Ranks, Tally
from ._settings import Paths, settings_text
from ._state import random_state_kept
from ._structure import flatten
from ._sums import Sums
from .lib import native

Loss = Callable[..., Tensor | tuple[Tensor, int | Tensor]]


@dataclass(frozen=True)
class Update:
    loss: float  # the mean over all ranks' counted targets; NaN if none counted
    counted: int  # by all ranks
    micro_batches: tuple[int, ...]  # of this rank


class Accumulator:
    """Cuts batches into micro-batches, and leaves the whole batch's gradient in each `grad`.

    `batch` is a run file's `train.batch`, and `accumulation` and `plugins` are its keys too. Unless
    they pin the micro-batch, it is the largest that a fitted model can take without recomputing.
    Under DistributedDataParallel, `batch` is each rank's, and the gradient is that of all of them.
    """

    def __init__(
        self,
        model: nn.Module,
        batch: int | None = None,
        *,
        accumulation: Mapping[str, object] | None = None,
        plugins: Paths = (),
    ) -> None:
        self._model, self._ranks = model, Ranks(model)
        # A weight outside the model is not to keep its gradient through an update that skips it.
        self._trained = WeakIdKeyDictionary()
        settings = settings_text(plugins, train={"batch": batch}, accumulation=accumulation)
        self._batches = native.Batches(settings)
        if self._batches.micro_batch is None and self._fitted() is None:
            raise Error("to pick a micro-batch takes a budget: fit the model, or give micro_batch")

    def next_batch(self) -> int:
        """The samples that the schedule wants in the next update."""
        return self._batches.next_batch()

    def backward(self, loss: Loss, *batch: Any) -> Update:
        """Calls `loss` with each micro-batch: `batch` with its tensors cut along their first axis.

        `loss` calls the model, and returns the mean loss, or that and the number of targets that
        it counted. Earlier gradients are replaced, also of weights outside the model that the loss
        uses. If nothing counts, the model has none. Every rank must make this call, if need be with
        an empty batch.
        """
        self.next_batch()  # the schedule is asked also where the batch is empty
        sums = Sums([*self._model.parameters(), *self._trained])
        with self._ranks.apart():
            sizes, own = self._accumulate(loss, batch, sums)
            self._require_whole_batch_norm()
        tally = self._ranks.combine(own, sums)
        for weight in sums.weights:
            if isinstance(weight, nn.Parameter):
                self._trained[weight] = None

        totals = native.BatchTotals(tally.samples)
        totals.counted, totals.probe_counted = tally.counted, tally.probe_counted
        totals.probe_gradient_norm = tally.probe_gradient_norm
        if tally.counted:
            divisor = tally.counted if self._batches.mean else 1
            sums.divide(divisor)
            self._ranks.reduce(sums)
            totals.loss = tally.loss_sum / tally.counted
            if self._batches.probe_samples:  # a norm is a pass over the gradients
                totals.gradient_norm = sums.norm() * divisor / tally.counted
            sums.finish()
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

    def _accumulate(self, loss: Loss, batch: Sequence[Any], sums: Sums) -> tuple[list[int], Tally]:
        """This rank's micro-batches."""
        structure, tensors = flatten(batch, copies_generators=False)
        lengths = {len(tensor) if tensor.dim() else None for tensor in tensors}
        if len(lengths) != 1 or (samples := lengths.pop()) is None:
            shapes = [list(tensor.shape) for tensor in tensors]
            raise Error(f"a batch needs tensors with one number of samples, but has {shapes}")

        def loss_of(first: int, count: int) -> Any:
            return loss(*structure.filled([tensor[first : first + count] for tensor in tensors]))

        tally = Tally()
        if samples == 0 and self._ranks.count > 1:
            return [], tally
        with random_state_kept({tensor.device for tensor in tensors}):
            sizes = self._cut(samples, partial(loss_of, 0))
        for size in sizes:
            mean, counted = _mean_and_count(loss_of(tally.samples, size), size)
            sums.add(mean, counted)
            tally.loss_sum += float(mean.detach()) * counted if counted else 0
            del mean  # or a graph that was not used would last through the next micro-batch
            tally.samples += size
            tally.counted += counted
            if tally.samples == self._batches.probe_samples < samples and tally.counted:
                tally.probe_counted = tally.counted
                tally.probe_gradient_norm = sums.norm() / tally.counted
        return sizes, tally

    def _fitted(self) -> Fitted | None:
        model = self._model
        inner = model.module if isinstance(model, DistributedDataParallel) else model
        return fitted_of(model) or fitted_of(inner)

    def _batch_norms(self) -> dict[str, nn.Module]:
        """Those that use the statistics of the samples that they are given."""
        return {
            name: module
            for name, module in self._model.named_modules()
            if isinstance(module, nn.modules.batchnorm._BatchNorm)
            and (module.training or module.running_mean is None)
        }

    def _require_whole_batch_norm(self) -> None:
        if self._ranks.count == 1 or self._batches.micro_batch:
            return
        for name, module in self._batch_norms().items():
            if not isinstance(module, nn.SyncBatchNorm):
                raise Error(
                    f'the ranks would split the batch, which changes what batch norm ("{name}") '
                    "learns; to accept that, set accumulation.micro_batch"
                )

    def _cut(self, samples: int, loss_of: Callable[[int], Any]) -> list[int]:
        for name in self._batch_norms():
            warn = partial(warnings.warn, stacklevel=4)
            return self._batches.cut_for_batch_norm(samples, name, warn)
        fitted = self._fitted()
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
