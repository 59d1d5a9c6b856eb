"""Sees each op before it runs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from ._errors import Error
from ._storage import NOWHERE, address


class Watcher(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first op imports the compiler


def tensors_among(values: Iterable[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple) and value and not isinstance(value[0], int):
            yield from tensors_among(value)


def written_by(op: Any, args: Any, kwargs: Any) -> Iterator[Tensor]:
    for position, formal in enumerate(op._schema.arguments if op._schema.is_mutable else ()):
        if formal.alias_info is not None and formal.alias_info.is_write:
            actual = args[position] if position < len(args) else kwargs.get(formal.name)
            yield from tensors_among([actual])


class WeightGuard(Watcher):
    """Refuses a write to a weight, before it happens."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self._names = {address(weight): name for name, weight in model.named_parameters()}
        self._names.pop(NOWHERE, None)
        self.addresses = self._names.keys()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        for tensor in written_by(op, args, kwargs):
            if name := self._names.get(address(tensor)):
                raise Error(f'the model changes its weight "{name}" as it goes forward')
        return op(*args, **kwargs)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Some ops take another path while they are watched."""
        self.__exit__(None, None, None)  # type: ignore[no-untyped-call]
        try:
            yield
        finally:
            self.__enter__()  # type: ignore[no-untyped-call]
