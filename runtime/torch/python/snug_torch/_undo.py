"""Takes back what an abandoned forward pass has changed."""

import copy
from collections import deque
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from ._errors import Error
from ._recording import Call
from ._state import RandomState
from ._storage import duplicate, version_of
from ._structure import fields_of, is_constant, is_generator

_CONTAINERS = (dict, list, set, deque)


class Undo:
    """It restores everything in place, so what the user refers to stays a part of the model."""

    def __init__(self, model: nn.Module, call: Call, copies_buffers: bool) -> None:
        self.tensors: list[Tensor] = []
        self._seen: set[int] = set()
        self._empty: list[Any] = []  # most of a module's tables are
        self._contents: list[tuple[Any, Any]] = []
        self._generators: list[tuple[Any, Any]] = []
        self._note([*map(vars, model.modules())], enters_objects=False)
        buffers = [t for t in self.tensors if copies_buffers and not isinstance(t, nn.Parameter)]
        self._note([call.args, call.kwargs, parametrize._cache], enters_objects=True)
        self._values = {id(buffer): duplicate(buffer.detach()) for buffer in buffers}
        self._versions = list(map(version_of, self.tensors))
        self._random = RandomState({tensor.device for tensor in self.tensors})

    def _note(self, values: Iterable[Any], enters_objects: bool) -> None:
        for value in values:
            if value is None or type(value) is bool:
                continue
            if isinstance(value, _CONTAINERS) and not value:
                self._empty.append(value)
                continue
            if is_constant(value) or id(value) in self._seen:
                continue
            self._seen.add(id(value))
            if isinstance(value, Tensor):
                self.tensors.append(value)
            elif isinstance(value, _CONTAINERS):
                self._contents.append((value, _items_of(value)))
                self._note(value.values() if isinstance(value, dict) else value, enters_objects)
            elif isinstance(value, tuple):
                self._note(value, enters_objects)
            elif is_generator(value):
                self._generators.append((value, copy.deepcopy(value)))
            elif enters_objects and (fields := fields_of(value)):
                parts = [getattr(value, name) for name in fields]
                self._note([getattr(value, "__dict__", None), *parts], enters_objects)

    def restore(self) -> None:
        for tensor, version in zip(self.tensors, self._versions, strict=True):
            if (before := self._values.get(id(tensor))) is not None:
                if tensor.layout == torch.strided and not torch.equal(tensor, before):
                    tensor.data.copy_(before)
            elif version_of(tensor) != version:
                raise Error(
                    "with this shape of input the model writes to an input or a buffer, which it "
                    "did not with others; fit it again, with this input as the sample"
                )
        for container in filter(None, self._empty):
            container.clear()
        for container, items in self._contents:
            if list(map(id, _items_of(container))) != list(map(id, items)):
                _refill(container, items)
        for generator, before in self._generators:
            _rewind(generator, before)
        self._random.restore()


def _items_of(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _refill(container: Any, items: list[Any]) -> None:
    container.clear()
    if isinstance(container, dict):
        container.update(zip(items[: len(items) // 2], items[len(items) // 2 :], strict=True))
    else:
        (container.update if isinstance(container, set) else container.extend)(items)


def _rewind(generator: Any, before: Any) -> None:
    if hasattr(generator, "bit_generator"):
        generator.bit_generator.state = before.bit_generator.state
    elif hasattr(generator, "set_state"):
        generator.set_state(before.get_state())
    else:
        generator.setstate(before.getstate())
