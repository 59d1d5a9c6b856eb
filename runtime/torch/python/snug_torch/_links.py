"""Which of a block's arguments come straight from the block before."""

import weakref
from collections.abc import Sequence

from torch import Tensor, nn

from ._storage import NOWHERE, address, version_of


class Outputs:
    """Remembers a block's outputs, and keeps none alive."""

    def __init__(self, tensors: Sequence[Tensor] = ()) -> None:
        self._outputs = [(weakref.ref(tensor), version_of(tensor)) for tensor in tensors]

    def links_to(self, arguments: Sequence[Tensor]) -> dict[int, int]:
        return {
            position: index
            for position, argument in enumerate(arguments)
            for index, (output, version) in enumerate(self._outputs)
            if output() is argument
            and version == version_of(argument)
            and address(argument) != NOWHERE
            and not isinstance(argument, nn.Parameter)
        }


class View:
    """How a saved tensor lies in a link, so that it can be had from a later copy of that."""

    def __init__(self, tensor: Tensor, position: int, link: Tensor) -> None:
        self.position = position
        self.link_strides = link.stride()
        self._shape, self._strides = tensor.shape, tensor.stride()
        self._offset = int(tensor.storage_offset() - link.storage_offset())

    def of(self, link: Tensor) -> Tensor:
        return link.as_strided(self._shape, self._strides, link.storage_offset() + self._offset)


def view_in(tensor: Tensor, links: dict[int, Tensor]) -> View | None:
    for position, link in links.items():
        if address(link) == address(tensor) and _kind(link) == _kind(tensor):
            return View(tensor, position, link)
    return None


def _kind(tensor: Tensor) -> object:
    return tensor.dtype, tensor.is_conj(), tensor.is_neg()
