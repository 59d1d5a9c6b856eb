"""The processes that share a batch under DistributedDataParallel.

Each goes through its own micro-batches without a word to the others, however many it has. They meet
once, at the end of the update.
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass
from functools import partial

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.nn.parallel import DistributedDataParallel

from ._errors import Error
from ._fingerprint import fingerprints
from ._reduction import reduce
from ._sums import Sums
from ._wrappers import silenced, wrappers_in


@dataclass
class Tally:
    """What a batch came to."""

    samples: int = 0
    counted: int = 0
    loss_sum: float = 0.0
    probe_counted: int = 0
    probe_gradient_norm: float = math.nan


class Ranks:
    """Without a wrapper, there is one."""

    def __init__(self, model: nn.Module) -> None:
        if any(getattr(module, "_is_fsdp_managed_module", False) for module in model.modules()):
            raise Error("FSDP would weigh every rank's loss alike; use DistributedDataParallel")
        self._wrappers = wrappers_in(model)

    @property
    def count(self) -> int:
        return self._wrappers[0].process_group.size() if self._wrappers else 1

    @contextmanager
    def apart(self) -> Iterator[None]:
        """If this rank fails meanwhile, the others learn of it where they would wait for it."""
        with ExitStack() as stack:
            for wrapper in self._wrappers:
                self._take_over(wrapper, stack)
            if dist.is_available() and dist.is_initialized():
                stack.enter_context(register_module_forward_pre_hook(partial(self._notice, stack)))
            try:
                yield
            except Exception:
                if self._wrappers:
                    self._gather(Tally(), outside=0, failed=True)
                raise

    def combine(self, tally: Tally, sums: Sums) -> Tally:
        """Of all ranks. Samples are a rank's even share, as the schedule's batch is."""
        if not self._wrappers:
            return tally
        outside = fingerprints(self._outside(sums))
        rows = self._gather(tally, hash(tuple(each.bits for each in outside)), failed=False)
        failures, outsides, samples, counted, loss_sums, probes, norms = zip(*rows, strict=True)
        if any(failures):
            raise Error(f"rank {failures.index(1)} failed, so this update has no gradient")
        if len(set(outsides)) > 1:
            raise Error(
                "the ranks' losses use different weights outside DistributedDataParallel; make "
                "those a part of the module that it wraps"
            )
        # Any one rank's probe is a random part of the whole batch.
        probe = probes.index(max(probes))
        share = math.ceil(sum(samples) / self.count)
        return Tally(share, int(sum(counted)), sum(loss_sums), int(probes[probe]), norms[probe])

    def reduce(self, sums: Sums) -> None:
        if self._wrappers:
            shared = [weight for each in self._wrappers for weight in _shared_weights(each)]
            reduce(sums, [*dict.fromkeys(shared), *self._outside(sums)], self._wrappers)

    def _notice(self, stack: ExitStack, module: nn.Module, _: object) -> None:
        """The loss may call a wrapper that is around the model, or beside it."""
        if not isinstance(module, DistributedDataParallel) or module in self._wrappers:
            return
        if torch.is_grad_enabled():
            self._take_over(module, stack)
            self._wrappers.append(module)

    def _take_over(self, wrapper: DistributedDataParallel, stack: ExitStack) -> None:
        if wrapper._join_config.enable:
            raise Error("Join is not needed: give a rank that has run out of data an empty batch")
        if wrapper.mixed_precision or wrapper._delay_all_reduce_params:
            raise Error(
                "DistributedDataParallel's mixed_precision and delay_all_reduce_named_params "
                "reduce each micro-batch; leave them out"
            )
        if self._wrappers and wrapper.process_group is not self._wrappers[0].process_group:
            raise Error("the DistributedDataParallel modules of a loss need one process group")
        wrapper.reducer._reset_state()  # an earlier call may have left it waiting for gradients
        wrapper.require_forward_param_sync = True
        if wrapper.will_sync_module_buffers():
            wrapper._sync_buffers()
        stack.enter_context(silenced(wrapper))

    def _outside(self, sums: Sums) -> list[Tensor]:
        """Trained weights that no wrapper has. Those that all ranks have alike are shared too."""
        inside = {weight for wrapper in self._wrappers for weight in wrapper.parameters()}
        others = (weight for weight in sums.weights if weight not in inside)
        return [w for w in others if isinstance(w, nn.Parameter) and w.requires_grad]

    def _gather(self, tally: Tally, outside: int, failed: bool) -> list[list[float]]:
        first = self._wrappers[0]
        row = [failed, outside % 2**53, *astuple(tally)]
        own = torch.tensor(row, dtype=torch.float64, device=first.device)
        rows = [torch.empty_like(own) for _ in range(self.count)]
        dist.all_gather(rows, own, first.process_group)
        return [each.tolist() for each in rows]


def _shared_weights(wrapper: DistributedDataParallel) -> list[Tensor]:
    named = wrapper.module.named_parameters()
    return [weight for name, weight in named if name not in wrapper.parameters_to_ignore]
