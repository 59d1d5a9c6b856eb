"""Keeps DistributedDataParallel from talking to other ranks, which may not be making that call."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn
from torch.nn.parallel import DistributedDataParallel

# `no_sync` alone would still broadcast the buffers, and reduce a static graph's first gradients.
_SWITCHES = ("require_backward_grad_sync", "require_forward_param_sync", "static_graph")


def wrappers_in(model: nn.Module) -> list[DistributedDataParallel]:
    return [module for module in model.modules() if isinstance(module, DistributedDataParallel)]


@contextmanager
def silenced(*wrappers: DistributedDataParallel) -> Iterator[None]:
    before = [(each, name, getattr(each, name)) for each in wrappers for name in _SWITCHES]
    try:
        for wrapper, name, _ in before:
            setattr(wrapper, name, False)
        yield
    finally:
        for wrapper, name, value in before:
            setattr(wrapper, name, value)
