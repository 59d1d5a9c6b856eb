"""A trainer's weights by name."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError
from ._values import Array, array_of
from .lib import native


class Weights(Mapping[str, NDArray[np.float32]]):
    """Each is a read-only copy in float32, under PyTorch's name. Assigning to a name sets it."""

    def __init__(self, trainer: native.Trainer) -> None:
        self._trainer = trainer
        self._shapes = {name: tuple(shape) for name, shape in trainer.weight_shapes()}

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def __len__(self) -> int:
        return len(self._shapes)

    def __contains__(self, name: object) -> bool:
        return name in self._shapes

    def __repr__(self) -> str:
        return f"Weights({self._shapes})"

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        if name not in self:
            raise KeyError(name)
        values = self._trainer.read_weight(name)
        values.flags.writeable = False  # or a change to the copy would be lost unnoticed
        return values

    def __setitem__(self, name: str, values: Array) -> None:
        array, shape = array_of(values, name), self._shapes[name]
        if array.shape != shape:
            raise InputError(f"{name} has the shape {shape}, not {array.shape}")
        self._trainer.write_weight(name, np.ascontiguousarray(array, np.float32))
