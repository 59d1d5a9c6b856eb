"""Takes the tensors out of nested values, and puts others in their places.

Containers are copied on the way, so a block that appends to a list or to a cache does so to a copy.
"""

import copy
import dataclasses
import random
import sys
from collections import deque
from collections.abc import Callable, Sequence
from enum import Enum
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor

_ATOMS = {type(None), bool, int, float, str, torch.dtype, torch.device, torch.Size}


def is_constant(value: object) -> bool:
    return type(value) in _ATOMS or (type(value) is tuple and _ATOMS.issuperset(map(type, value)))


def is_generator(value: object) -> bool:
    """Of random numbers, with a state that can be copied."""
    if isinstance(value, torch.Generator) or type(value) is random.Random:
        return True
    numpy = sys.modules.get("numpy.random")
    return numpy is not None and isinstance(value, numpy.Generator | numpy.RandomState)


class _Slot(int):
    """The position of the tensor that was here."""


def fields_of(value: object) -> list[str]:
    """Those of an object that is plain data."""
    if callable(value) or isinstance(value, Enum | ModuleType) or hasattr(type(value), "__del__"):
        return []
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value) if hasattr(value, field.name)]
    return list(getattr(value, "__dict__", ()))


class _Depth(NamedTuple):
    enters_objects: bool
    copies_generators: bool


class _Copier:
    def __init__(self, leaf: type, replace: Callable[[Any], Any], depth: _Depth) -> None:
        self.leaf, self.replace, self.depth = leaf, replace, depth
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
        if type(value) is dict:  # the most common by far
            plain = self.copies[id(value)] = {}
            for key, item in value.items():
                plain[key] = self(item)
            return plain
        if isinstance(value, tuple):
            return getattr(value, "_make", type(value))([self(item) for item in value])
        if isinstance(value, list | deque | dict):
            result = self.copies[id(value)] = copy.copy(value)
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                result[key] = self(item)
            return result
        if is_generator(value):
            return copy.deepcopy(value) if self.depth.copies_generators else value
        if isinstance(value, set):
            return value.copy()
        return self._copy_object(value) if self.depth.enters_objects else value

    def _copy_object(self, value: Any) -> Any:
        fields = fields_of(value)
        try:
            result = self.copies[id(value)] = copy.copy(value) if fields else value
        except TypeError:
            return value
        for name in fields if result is not value else ():
            object.__setattr__(result, name, self(getattr(value, name)))
        return result


class Structure:
    """A value without its tensors."""

    def __init__(self, template: Any, depth: _Depth) -> None:
        self._template, self._depth = template, depth

    def filled(self, tensors: Sequence[Tensor]) -> Any:
        copier = _Copier(_Slot, tensors.__getitem__, self._depth)
        return copier(self._template)


def flatten(
    value: Any, enters_objects: bool = True, copies_generators: bool = True
) -> tuple[Structure, list[Tensor]]:
    tensors: list[Tensor] = []

    def take(tensor: Tensor) -> _Slot:
        tensors.append(tensor)
        return _Slot(len(tensors) - 1)

    depth = _Depth(enters_objects, copies_generators)
    return Structure(_Copier(Tensor, take, depth)(value), depth), tensors
