"""Walks autograd's graph."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import Node

# What some kernels save beside their result, by a part of their node's name. They leave gaps in it
# unwritten, so its bits do not repeat. It follows from their inputs, whose bits do.
_WORKSPACES = {
    "Attention": (
        *("logsumexp", "log_sumexp", "softmax_logsumexp"),
        *("philox_seed", "philox_offset", "rng_state", "unused"),
    ),
    "CtcLoss": ("result1",),
    "CudnnBatchNorm": ("result3",),
    "EmbeddingBag": ("result1", "result2", "result3"),
    "Rnn": ("result3",),
}


def next_node_number() -> int:
    """Autograd numbers the nodes that a thread makes."""
    return torch._C._autograd._get_sequence_nr()


def number_of(node: Node) -> int:
    return node._sequence_nr()


def nodes_behind(tensors: Iterable[Tensor], since: int | None = None) -> dict[Node, None]:
    """All that a backward pass from these would run, or only those made `since` that number.

    It is a set with an order, which is the same for graphs that are alike.
    """
    now = next_node_number()
    nodes: dict[Node, None] = {}
    pending = [tensor.grad_fn for tensor in tensors]
    while pending:
        node = pending.pop()
        if node is None or node in nodes:
            continue
        if since is None or since <= node._sequence_nr() < now:
            nodes[node] = None
            for earlier, _ in node.next_functions:
                pending.append(earlier)
    return nodes


def leaves_behind(tensor: Tensor) -> list[Tensor]:
    return [node.variable for node in nodes_behind([tensor]) if hasattr(node, "variable")]


def saved_by(nodes: Iterable[Node]) -> Iterator[Any]:
    """Tensors, or what the hooks for saved tensors packed."""
    for node in nodes:
        for name in _saved_names(type(node)):
            saved = getattr(node, name)
            if isinstance(saved, tuple):
                yield from (each.data for each in saved if each)
            elif saved:
                yield saved.data


@cache
def _saved_names(kind: type) -> list[str]:
    return [name for name in dir(kind) if name.startswith("_raw_saved_")]


def workspaces_of(nodes: Iterable[Node]) -> list[Any]:
    """As the hooks for saved tensors packed them."""
    return [getattr(node, name).data for node in nodes for name in _workspace_names(type(node))]


@cache
def _workspace_names(kind: type) -> list[str]:
    names = (name for part, own in _WORKSPACES.items() if part in kind.__name__ for name in own)
    return [f"_raw_saved_{name}" for name in names if hasattr(kind, f"_raw_saved_{name}")]
