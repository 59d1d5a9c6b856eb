"""The weights that `torch.nn.utils.parametrize.cached()` computes once and then holds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from torch import Tensor
from torch.nn.utils import parametrize


class CachedWeights:
    """At one moment. A block computes a weight that is not yet among them, and reads the others."""

    def __init__(self) -> None:
        entries = {key: value for key, value in parametrize._cache.items() if value is not None}
        self.is_on = parametrize._cache_enabled > 0
        self.names = tuple(entries)
        self.tensors = list(entries.values())

    @contextmanager
    def in_force(self, tensors: Sequence[Tensor]) -> Iterator[None]:
        """Goes back to that moment for a while, with `tensors` in the places of its own."""
        present = parametrize._cache_enabled, parametrize._cache
        parametrize._cache_enabled = int(self.is_on)
        parametrize._cache = dict(zip(self.names, tensors, strict=True))
        try:
            yield
        finally:
            parametrize._cache_enabled, parametrize._cache = present
