"""Autograd nodes that take memory as a block's or a loss's would, and compute nothing."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

Gradients = Sequence[Tensor | None]


class _StandIn(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, outputs: Sequence[Tensor], backward: Any, *inputs: Tensor) -> Any:
        ctx.run = backward
        ctx.set_materialize_grads(False)
        return tuple(output.detach() for output in outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        return None, None, *ctx.run(gradients)


def stand_in(
    inputs: Sequence[Tensor], outputs: Sequence[Tensor], backward: Callable[[Gradients], Gradients]
) -> tuple[Tensor, ...]:
    """The values of `outputs`, as if they came from `inputs` with that gradient rule."""
    return tuple(_StandIn.apply(outputs, backward, *inputs))  # type: ignore[no-untyped-call]


def loss_of(outputs: Sequence[Tensor], like_cross_entropy: bool = False) -> Tensor:
    """Its gradients are made in the backward pass, which can then free them as it goes."""
    layouts = [Layout(torch.empty_like(output, device="meta"), output.device) for output in outputs]
    sizes = [(output.numel() * max(output.itemsize, 4), output.device) for output in outputs]

    def backward(_: Gradients) -> Gradients:
        if like_cross_entropy:  # which holds three such tensors, in float32 at least
            room = [torch.empty(3 * size, dtype=torch.uint8, device=on) for size, on in sizes]
            del room
        return [layout.ones() for layout in layouts]

    return stand_in(outputs, [torch.zeros(())], backward)[0]


class Layout:
    """How a tensor lies in memory."""

    def __init__(self, tensor: Tensor, device: torch.device | None = None) -> None:
        is_array = tensor.layout == torch.strided
        self._shape, self._dtype, self._device = tensor.shape, tensor.dtype, device or tensor.device
        self.strides = tensor.stride() if is_array else (0,) * tensor.dim()
        self.bytes = tensor.untyped_storage().nbytes() if is_array else tensor.itemsize

    def ones(self) -> Tensor:
        count = self.bytes // self._dtype.itemsize
        values = torch.ones(count, dtype=self._dtype, device=self._device)
        return values.as_strided(self._shape, self.strides)
