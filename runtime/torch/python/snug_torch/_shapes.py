"""What a plan depends on in the arguments of a call."""

from collections import deque
from typing import Any

import torch
from torch import Tensor

from ._structure import fields_of, is_constant

Shapes = tuple[tuple[int, ...], ...]


def outline(tensor: Tensor) -> object:
    strides = tensor.stride() if tensor.layout == torch.strided else None
    return tensor.shape, strides, tensor.dtype, tensor.device, tensor.requires_grad


def describe(value: Any, name: object = None, within: tuple[int, ...] = ()) -> object:
    """As a key, which leaves out the sizes of tensors."""
    if isinstance(value, Tensor):
        kind = value.dtype, value.device, value.requires_grad
        return *kind, arrangement_of(value), _hides_nothing(value, name)
    if is_constant(value) and not isinstance(value, float) and type(value) is not tuple:
        return value
    if id(value) in within:
        return None
    if isinstance(value, dict):
        parts = list(value.items())
    elif isinstance(value, tuple | list | deque):
        parts = list(enumerate(value))
    else:
        parts = [(field, getattr(value, field)) for field in fields_of(value)]
    return type(value), *((key, describe(part, key, (*within, id(value)))) for key, part in parts)


def arrangement_of(tensor: Tensor) -> object:
    """What decides whether an op makes a view of it or a copy."""
    if tensor.layout != torch.strided:
        return tensor.shape
    shape, strides = tensor.shape, tensor.stride()
    axes = sorted((a for a in range(len(shape)) if shape[a] > 1), key=strides.__getitem__)
    steps, dense = [], 1
    for axis in axes:
        steps.append((axis, strides[axis] == 0, strides[axis] == dense))
        dense = strides[axis] * shape[axis] or dense
    return tuple(min(size, 2) for size in shape), *steps


def _hides_nothing(tensor: Tensor, name: object) -> bool:
    """Transformers skips such a mask. Token ids that merely lack a 0 are no mask."""
    if tensor.is_floating_point() or tensor.is_complex() or not tensor.dim():
        return False
    return bool(tensor.all()) and (
        "mask" in str(name) or tensor.dtype == torch.bool or bool((tensor == 1).all())
    )
