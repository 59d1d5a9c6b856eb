"""Tells whether a tensor is the one that it was, bit for bit, without keeping a copy."""

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ._storage import NOWHERE, address
from .lib import native

# The planner links no PyTorch, so it is handed the way to PyTorch's threads.
_PARALLEL_FOR = ctypes.cast(ctypes.CDLL(torch._C.__file__).torch_parallel_for, ctypes.c_void_p)

_ROW_WORDS = 4096
_ROWS_AT_ONCE = 512  # their products take 16 MiB


class Fingerprint(NamedTuple):
    layout: object
    bits: int  # a hash; 0 for a tensor that is no plain array


def fingerprints(tensors: Sequence[Tensor]) -> list[Fingerprint]:
    arrays = {i: tensor for i, tensor in enumerate(tensors) if address(tensor) != NOWHERE}
    # All sums are started before the first is waited for.
    arrays = {i: tensor if tensor.is_cpu else row_sums(tensor) for i, tensor in arrays.items()}
    on_host = [tensor.cpu() for tensor in arrays.values()]
    places = [(t.data_ptr(), t.shape, t.stride(), t.itemsize) for t in on_host]
    bits = dict(zip(arrays, native.hash_arrays(places, _PARALLEL_FOR.value or 0), strict=True))
    return [Fingerprint(_layout(tensor), bits.get(i, 0)) for i, tensor in enumerate(tensors)]


def _layout(tensor: Tensor) -> object:
    if tensor.layout != torch.strided:
        return tensor.shape, tensor.dtype
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    strides = [stride for size, stride in axes if size > 1]
    return tensor.shape, tensor.dtype, strides, tensor.is_conj(), tensor.is_neg()


def row_sums(tensor: Tensor) -> Tensor:
    """Shrinks a tensor on its device, so that little has to go to the host.

    Its words are summed with random weights, in integers, where no order of a sum changes a bit.
    """
    axes = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    items = tensor.detach().permute(axes).resolve_conj().resolve_neg().contiguous()
    words = items.as_strided([items.numel()], [1]).view(torch.uint8)
    if len(words) % 4 == 0:
        words = (words.clone() if words.storage_offset() % 4 else words).view(torch.int32)
    generator = torch.Generator().manual_seed(0)
    weights = torch.randint(1 << 62, [_ROW_WORDS], generator=generator, device="cpu")
    weights = weights.to(tensor.device, non_blocking=True)
    whole = len(words) - len(words) % _ROW_WORDS
    slabs = [*words[:whole].view(-1, _ROW_WORDS).split(_ROWS_AT_ONCE), words[None, whole:]]
    return torch.cat([(slab * weights[: slab.shape[1]]).sum(1) for slab in slabs])
