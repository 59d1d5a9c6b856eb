"""What a block reads and may change, beside its arguments."""

import operator
import random
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ._requirements import KERNEL_SETTINGS
from ._structure import flatten, is_constant

_MACHINERY = vars(nn.Module()).keys() - {"_parameters", "_buffers"}
_HOOKS = [key for key in _MACHINERY if "hooks" in key]


class ModuleState:
    """The mode, weights, buffers, hooks and attributes of a module and its parts, at one moment."""

    def __init__(self, root: nn.Module) -> None:
        self._modules = list(root.modules())
        self._fixed = [vars(module).copy() for module in self._modules]
        for fixed in self._fixed:
            fixed.update({key: fixed[key].copy() for key in _HOOKS if fixed[key]})
        changing = [
            {
                k: fixed.pop(k)
                for k in list(fixed)
                if k not in _MACHINERY and not is_constant(fixed[k])
            }
            for fixed in self._fixed
        ]
        self._structure, self.tensors = flatten(changing, enters_objects=False)

    @contextmanager
    def in_force(self, tensors: Sequence[Tensor]) -> Iterator[None]:
        """Goes back to that moment for a while, with `tensors` in the places of its own."""
        present = list(map(vars, self._modules))
        changing = self._structure.filled(tensors)
        try:
            self._install(map(operator.or_, self._fixed, changing))
            yield
        finally:
            self._install(present)

    def _install(self, attributes: Iterable[dict[str, Any]]) -> None:
        for module, own in zip(self._modules, attributes, strict=True):
            object.__setattr__(module, "__dict__", own)


@contextmanager
def hooks_kept(root: nn.Module) -> Iterator[None]:
    """A model may add hooks at its first call, and note that in an attribute which is put back."""
    tables = [vars(module)[key] for module in root.modules() for key in _HOOKS]
    before = [table.copy() for table in tables]
    try:
        yield
    finally:
        for table, hooks in zip(tables, before, strict=True):
            table.clear()  # in place, since handles refer to it
            table.update(hooks)


@contextmanager
def gradient_hooks_muted(root: nn.Module) -> Iterator[None]:
    """They stay in their places, since a module with such a hook has another graph."""
    tables = [weight._backward_hooks for weight in root.parameters()]
    tables += (t for m in root.modules() for t in (m._backward_hooks, m._backward_pre_hooks))
    before = [(table, table.copy()) for table in tables if table]
    try:
        for table, hooks in before:
            table.update(dict.fromkeys(hooks, _ignore))
        yield
    finally:
        for table, hooks in before:
            table.update(hooks)


def _ignore(*_: object) -> None:
    pass


class RandomState:
    """Of PyTorch on some devices, of Python, and of NumPy if it is in use."""

    def __init__(self, devices: Iterable[torch.device]) -> None:
        self._python = random.getstate()
        self._numpy = numpy.get_state() if (numpy := sys.modules.get("numpy.random")) else None
        self._host = torch.get_rng_state()
        self._devices = {
            device: torch.get_device_module(device).get_rng_state(device)
            for device in devices
            if device.type not in ("cpu", "meta")
        }

    def restore(self) -> None:
        random.setstate(self._python)
        if self._numpy:
            sys.modules["numpy.random"].set_state(self._numpy)
        torch.set_rng_state(self._host)
        for device, state in self._devices.items():
            torch.get_device_module(device).set_rng_state(state, device)


@contextmanager
def random_state_kept(devices: Iterable[torch.device]) -> Iterator[None]:
    before = RandomState(devices)
    try:
        yield
    finally:
        before.restore()


Autocast = tuple[tuple[str, torch.dtype, bool], ...]


def autocast_now(devices: Iterable[torch.device]) -> Autocast:
    return tuple(
        (kind, torch.get_autocast_dtype(kind), torch.is_autocast_enabled(kind))
        for kind in sorted({"cpu", *(device.type for device in devices)})
        if torch.amp.is_autocast_available(kind)
    )


def kernels_now() -> tuple[object, ...]:
    """The settings that pick among kernels, such as those of `sdpa_kernel`."""
    values = (getattr(torch._C, getter)() for getter in KERNEL_SETTINGS)
    return tuple(tuple(value) if isinstance(value, list) else value for value in values)


def _pick_kernels(wanted: tuple[object, ...]) -> None:
    for setter, old, new in zip(KERNEL_SETTINGS.values(), kernels_now(), wanted, strict=True):
        if new != old:
            getattr(torch._C, setter)(new)


class Surroundings:
    """The random state, autocast and the choice of kernels, at one moment."""

    def __init__(self, devices: set[torch.device]) -> None:
        self._devices = devices
        self._random = RandomState(devices)
        self._autocast = autocast_now(devices)
        self._kernels = kernels_now()

    @contextmanager
    def in_force(self) -> Iterator[None]:
        with random_state_kept(self._devices), ExitStack() as stack:
            self._random.restore()
            if (present := kernels_now()) != self._kernels:
                stack.callback(_pick_kernels, present)
                _pick_kernels(self._kernels)
            for kind, dtype, enabled in self._autocast:
                if enabled or torch.is_autocast_enabled(kind):
                    # A cached copy of a weight would outlast the recomputation.
                    stack.enter_context(torch.autocast(kind, dtype, enabled, cache_enabled=False))
            yield
