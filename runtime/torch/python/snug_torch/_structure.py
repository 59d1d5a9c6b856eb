"""Takes the tensors out of nested values, and puts others in their places.

Containers are copied on the way, so a block that appends to a list or to a cache does so to a copy.
"""

import copy
import dataclasses
from collections import deque
from collections.abc import Callable, Sequence
from enum import Enum
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

_ATOMS = {type(None), bool, int, float, str, torch.dtype, torch.device, torch.Size}


def is_constant(value: object) -> bool:
    return type(value) in _ATOMS or (type(value) is tuple and _ATOMS.issuperset(map(type, value)))


class _Slot(int):
    """The position of the tensor that was here."""


def _fields(value: object) -> list[str]:
    """Those of an object that is plain data."""
    if callable(value) or isinstance(value, Enum | ModuleType) or hasattr(type(value), "__del__"):
        return []
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value) if hasattr(value, field.name)]
    return list(getattr(value, "__dict__", ()))


class _Copier:
    def __init__(self, leaf: type, replace: Callable[[Any], Any], enters_objects: bool) -> None:
        self.leaf, self.replace, self.enters_objects = leaf, replace, enters_objects
        self.copies: dict[int, Any] = {}  # so that what was one thing stays one

    def __call__(self, value: Any) -> Any:
        if type(value) in _ATOMS:
            return value
        if id(value) not in self.copies:
            self.copies[id(value)] = self._copy(value)
        return self.copies[id(value)]

    def _copy(self, value: Any) -> Any:
        if isinstance(value, self.leaf):
            return self.replace(value)
        if isinstance(value, tuple):
            return getattr(value, "_make", type(value))([self(item) for item in value])
        if isinstance(value, list | deque | dict):
            result = self.copies[id(value)] = copy.copy(value)
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                result[key] = self(item)
            return result
        if isinstance(value, torch.Generator):
            return value.clone_state()
        if isinstance(value, set):
            return value.copy()
        return self._copy_object(value) if self.enters_objects else value

    def _copy_object(self, value: Any) -> Any:
        fields = _fields(value)
        try:
            result = self.copies[id(value)] = copy.copy(value) if fields else value
        except TypeError:
            return value
        for name in fields if result is not value else ():
            object.__setattr__(result, name, self(getattr(value, name)))
        return result


class Structure:
    """A value without its tensors."""

    def __init__(self, template: Any, enters_objects: bool) -> None:
        self._template, self._enters_objects = template, enters_objects

    def filled(self, tensors: Sequence[Tensor]) -> Any:
        copier = _Copier(_Slot, tensors.__getitem__, self._enters_objects)
        return copier(self._template)


def flatten(value: Any, enters_objects: bool = True) -> tuple[Structure, list[Tensor]]:
    tensors: list[Tensor] = []

    def take(tensor: Tensor) -> _Slot:
        tensors.append(tensor)
        return _Slot(len(tensors) - 1)

    return Structure(_Copier(Tensor, take, enters_objects)(value), enters_objects), tensors


def outline(tensor: Tensor) -> object:
    strides = tensor.stride() if tensor.layout == torch.strided else None
    return tensor.shape, strides, tensor.dtype, tensor.device, tensor.requires_grad


def describe(value: Any, within: tuple[int, ...] = ()) -> object:
    """What a plan depends on in a value, as a key."""
    if isinstance(value, Tensor):
        # Transformers skips an attention mask that hides nothing.
        full = not (value.is_floating_point() or value.is_complex()) and bool(value.all())
        return outline(value), full
    if type(value) in _ATOMS and not isinstance(value, float):
        return value
    if id(value) in within:
        return None
    if isinstance(value, dict):
        parts = list(value.items())
    elif isinstance(value, tuple | list | deque):
        parts = list(enumerate(value))
    else:
        parts = [(name, getattr(value, name)) for name in _fields(value)]
    return type(value), *((key, describe(part, (*within, id(value)))) for key, part in parts)
