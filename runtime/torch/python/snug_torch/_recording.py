"""One call of a block, in a form that can be run again with the same result."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from ._cached_weights import CachedWeights
from ._errors import Error
from ._shapes import Shapes
from ._state import ModuleState, Surroundings
from ._storage import NOWHERE, address, duplicate, version_of
from ._structure import flatten


@dataclass
class Block:
    name: str
    module: nn.Module
    forward: Callable[..., Any]  # the module's own

    def run(self, call: "Call") -> Any:
        return self.forward(*call.args, **call.kwargs)

    def __str__(self) -> str:
        return f'block "{self.name}" ({type(self.module).__name__})'


@dataclass
class Habits:
    """What measuring found out about a call. Positions count the tensors in a structure."""

    block: Block
    # The positions among its arguments of the last block's outputs, and those outputs' own.
    links: dict[int, int] = field(default_factory=dict)
    overwritten: set[int] = field(default_factory=set)  # arguments, by it or by later code
    changes_state: bool = False
    products: frozenset[int] = frozenset()  # the turns of those that are worth keeping


class Call:
    def __init__(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.args, self.kwargs = args, kwargs
        self.structure, self.tensors = flatten((args, kwargs))

    @property
    def shapes(self) -> Shapes:
        return tuple(tuple(tensor.shape) for tensor in self.tensors)


Intercept = Callable[[Block, Call], Any]


def frozen(tensor: Tensor, is_overwritten: bool) -> Tensor:
    """Its present value, without its history."""
    return duplicate(tensor.detach()) if is_overwritten else tensor.detach()


class Recording:
    """Holds all that the call read, but for its links, which the plan may drop and rebuild."""

    def __init__(self, habits: Habits, call: Call) -> None:
        self._habits = habits
        self._structure = call.structure
        self._state = ModuleState(habits.block.module)
        self._cached = CachedWeights()
        tensors = call.tensors + self._state.tensors + self._cached.tensors
        self._arguments = len(call.tensors)
        self._first_cached = self._arguments + len(self._state.tensors)
        self._state.tensors, self._cached.tensors = [], []
        self._surroundings = Surroundings({tensor.device for tensor in tensors})
        self._needs_gradient = [tensor.requires_grad for tensor in tensors]
        self._overwritten = set(habits.overwritten)
        if habits.changes_state:
            self._overwritten.update(range(self._arguments, self._first_cached))

        self._layouts = {
            p: (tensors[p].shape, tensors[p].stride(), tensors[p].detach().new_empty(0))
            for p in habits.links
        }
        self._held: dict[int, Tensor] = {}
        for position, tensor in enumerate(tensors):
            if isinstance(tensor, nn.Parameter) and position not in habits.links:
                self._overwritten.discard(position)
                self._held[position] = tensor
            elif position not in habits.links:
                self._held[position] = frozen(tensor, position in self._overwritten)
        self._versions = {position: version_of(held) for position, held in self._held.items()}

    def held_addresses(self) -> set[int]:
        """To drop a saved tensor that lies at one of these would free nothing."""
        return {NOWHERE, *map(address, self._held.values())}

    def blank_links(self) -> dict[int, Tensor]:
        return {
            position: like.new_empty_strided(shape, strides)
            for position, (shape, strides, like) in self._layouts.items()
        }

    @torch.enable_grad()
    def inputs(self, links: Mapping[int, Tensor]) -> list[Tensor]:
        """For one run: its arguments' tensors, its module's, and the cached weights."""
        self._require_unchanged()
        inputs = []
        for position, needs_gradient in enumerate(self._needs_gradient):
            tensor = links[position] if position in links else self._held[position]
            if not isinstance(tensor, nn.Parameter):
                tensor = tensor.detach().requires_grad_(needs_gradient)
            inputs.append(duplicate(tensor) if position in self._overwritten else tensor)
        return inputs

    def computed_among(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The arguments and the cached weights, whose gradients go on to earlier code."""
        return [*inputs[: self._arguments], *inputs[self._first_cached :]]

    def changed_state(self, inputs: Sequence[Tensor]) -> bool:
        """Batch norm writes its statistics without a new version, so values are compared."""
        return any(
            version_of(inputs[position]) > 1 or not torch.equal(inputs[position], before)
            for position, before in self._held.items()
            if position >= self._arguments
            and position in self._overwritten
            and before.layout == torch.strided
        )

    @contextmanager
    def again(self, inputs: Sequence[Tensor]) -> Iterator[Callable[[], Any]]:
        """Gives a function that repeats the call, and undoes its side effects afterwards."""
        args, kwargs = self._structure.filled(inputs)
        with (
            self._state.in_force(inputs[self._arguments : self._first_cached]),
            self._cached.in_force(inputs[self._first_cached :]),
            self._surroundings.in_force(),
            torch.enable_grad(),
        ):
            yield lambda: self._habits.block.forward(*args, **kwargs)

    def _require_unchanged(self) -> None:
        block = self._habits.block
        for position, held in self._held.items():
            if version_of(held) != self._versions[position]:
                names = (name for name, own in block.module.named_parameters() if own is held)
                what = next((f'weight "{name}"' for name in names), "an input or a buffer")
                raise Error(
                    f"{block} cannot be recomputed: {what} was changed in place "
                    "between the forward and the backward pass"
                )
