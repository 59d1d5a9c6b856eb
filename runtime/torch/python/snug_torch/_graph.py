"""Walks autograd's graph."""

from collections.abc import Iterable

from torch import Tensor
from torch.autograd.graph import Node


def nodes_behind(tensors: Iterable[Tensor]) -> set[Node]:
    """All that a backward pass from these would run."""
    nodes: set[Node] = set()
    pending = [tensor.grad_fn for tensor in tensors]
    while pending:
        if (node := pending.pop()) is not None and node not in nodes:
            nodes.add(node)
            pending += (earlier for earlier, _ in node.next_functions)
    return nodes


def leaves_behind(tensor: Tensor) -> list[Tensor]:
    return [node.variable for node in nodes_behind([tensor]) if hasattr(node, "variable")]
