"""Adds up gradients over ranks, whichever of them each rank has."""

from collections.abc import Iterable, Iterator, Sequence

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from ._sums import Sums

_BUCKET_BYTES = 25 << 20  # as in DistributedDataParallel


def reduce(
    sums: Sums, weights: Sequence[Tensor], wrappers: Sequence[DistributedDataParallel]
) -> None:
    """A weight that has a gradient on no rank keeps none."""
    group = wrappers[0].process_group
    totals = _alike_on_all_ranks(sums, weights, wrappers[0])
    for wrapper in wrappers:
        if wrapper._get_ddp_logging_data().get("comm_hook"):
            for weight in _reduce_by_hook(totals, wrapper):
                totals.pop(weight, None)
    for bucket in _buckets(totals.values()):
        if len(bucket) == 1 and (bucket[0].is_sparse or bucket[0].is_contiguous()):
            dist.all_reduce(bucket[0], group=group)
            continue
        flat = torch.cat([total.flatten() for total in bucket])
        dist.all_reduce(flat, group=group)
        for total, part in zip(bucket, flat.split([t.numel() for t in bucket]), strict=True):
            total.copy_(part.view_as(total))


def _alike_on_all_ranks(
    sums: Sums, weights: Sequence[Tensor], wrapper: DistributedDataParallel
) -> dict[Tensor, Tensor]:
    """Makes zeros where only other ranks have a gradient, and makes it dense if any has it so."""
    none, dense = 0, 255  # between those, it is the number of a sparse gradient's sparse axes
    own = [
        none if total is None else total.sparse_dim() if total.is_sparse else dense
        for total in map(sums.of, weights)
    ]
    kinds = torch.tensor(own, dtype=torch.uint8, device=wrapper.device)
    dist.all_reduce(kinds, dist.ReduceOp.MAX, wrapper.process_group)

    totals = {}
    for weight, kind in zip(weights, kinds.tolist(), strict=True):
        if kind == none:
            continue
        total = sums.of(weight)
        if total is None:
            total = _zeros(weight, None if kind == dense else kind)
        totals[weight] = total.to_dense() if kind == dense else total
        sums.replace(weight, totals[weight])
    return totals


def _zeros(weight: Tensor, sparse_axes: int | None) -> Tensor:
    wide = torch.promote_types(weight.dtype, torch.float32)
    if sparse_axes is None:
        return torch.zeros_like(weight, dtype=wide)
    zeros = torch.zeros(weight.shape, dtype=wide, layout=torch.sparse_coo, device=weight.device)
    return zeros.sparse_resize_and_clear_(weight.shape, sparse_axes, weight.dim() - sparse_axes)


def _reduce_by_hook(totals: dict[Tensor, Tensor], wrapper: DistributedDataParallel) -> list[Tensor]:
    """Returns the weights that the wrapper's communication hook covers. It takes a mean."""
    covered: list[Tensor] = []
    for bucket in wrapper.reducer._get_zeros_like_grad_buckets():
        covered += bucket.parameters()
        places = zip(bucket.parameters(), bucket.gradients(), strict=True)
        pairs = [(totals[weight], place) for weight, place in places if weight in totals]
        for total, place in pairs:
            place.copy_(total * wrapper.process_group.size())
        mean = wrapper.reducer._run_comm_hook(bucket).wait()
        bucket.buffer().copy_(mean[0] if isinstance(mean, list) else mean)
        for total, place in pairs:
            total.copy_(place)
    return covered


def _buckets(totals: Iterable[Tensor]) -> Iterator[list[Tensor]]:
    """Small tensors of one kind travel together."""
    filling: dict[object, tuple[list[Tensor], int]] = {}
    for total in totals:
        if total.is_sparse or total.nbytes >= _BUCKET_BYTES:
            yield [total]
            continue
        kind = total.dtype, total.device
        bucket, size = filling.pop(kind, ([], 0))
        bucket.append(total)
        if size + total.nbytes >= _BUCKET_BYTES:
            yield bucket
        else:
            filling[kind] = bucket, size + total.nbytes
    yield from (bucket for bucket, _ in filling.values())
