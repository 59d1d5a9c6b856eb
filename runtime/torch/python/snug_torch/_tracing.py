"""Notes a block's ops, to tell whether it does just what an earlier block did."""

from typing import Any

from torch import Tensor

from ._products import Products, Recorder
from ._shapes import outline
from ._structure import is_constant


class Tracer(Recorder):
    def __init__(self, products: Products) -> None:
        super().__init__(products)
        self.ops: list[object] = []  # with all of their arguments but the values of tensors

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.ops.append((op, _without_values(args), _without_values([*(kwargs or {}).items()])))
        return super().__torch_dispatch__(op, types, args, kwargs)


def _without_values(value: object) -> object:
    if isinstance(value, Tensor):
        return outline(value)
    if isinstance(value, list | tuple):
        return tuple(map(_without_values, value))
    return value if is_constant(value) else repr(value)
