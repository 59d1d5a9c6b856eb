"""Measures a model in the memory of one block.

The model goes forward once, and each block is tried as it is called. A stand-in then takes the
block's place in the graph, so the backward pass shows what the code around the blocks needs.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ._cached_weights import CachedWeights
from ._errors import Error
from ._footprint import Footprint, footprint_of
from ._graph import next_node_number, nodes_behind
from ._ledger import Ledger
from ._links import Outputs
from ._recording import Block, Call, Habits, Intercept
from ._shapes import Shapes
from ._stand_ins import Gradients, loss_of, stand_in
from ._state import ModuleState, gradient_hooks_muted, hooks_kept, random_state_kept
from ._storage import WriteWatch, address, duplicate, storages, version_of
from ._structure import flatten
from ._trial import Run, Trial, confine
from ._watching import WeightGuard
from ._wrappers import wrappers_in
from .lib import native

_Pairs = Sequence[tuple[Tensor, Tensor]]

_ALLOCATION = 512  # CUDA's allocator rounds up to it


@dataclass
class Measurement:
    shapes: Shapes
    chain: native.Chain
    habits: list[Habits]
    footprints: list[Footprint]  # of each block, and last of the code around them
    can_be_undone: bool  # not if it overwrites its input, or talks to other ranks
    changing_bytes: int  # of the model's buffers, if it writes to any


class _Layer:
    """One call of a block, in the pass that measures."""

    def __init__(self, trial: Trial, call: Call, called: int, ledger: Ledger) -> None:
        self.trial, self.called, self._ledger = trial, called, ledger
        self.watches = [WriteWatch(tensor) for tensor in call.tensors]
        self.argument_bytes = [_bytes_of(tensor) for tensor in call.tensors]
        self.gradient_bytes = self.reordered_bytes = 0
        self.backward_begins: int | None = None
        self.backward_ends: int | None = None

    def go_forward(self, call: Call, anchor: Tensor) -> tuple[Any, list[Tensor]]:
        """For real, but saving nothing."""
        computed = call.tensors + CachedWeights().tensors
        inputs = [anchor, *(computed[position] for position in self.trial.gradients)]
        (token,) = stand_in(inputs, [anchor], self._leave)
        forward = self.trial.habits.block.forward
        run = self.real = Run(self._ledger, lambda: forward(*call.args, **call.kwargs), False)
        self.trial.require_same(run)

        outputs = run.outputs
        positions = [index for index, output in enumerate(outputs) if output.requires_grad]
        self._strides = [outputs[position].stride() for position in positions]
        fresh = stand_in([token], [outputs[p] for p in positions], self._enter) if positions else ()
        for position, output in zip(positions, fresh, strict=True):
            outputs[position] = output
        run.release()
        self.returned = self._ledger.mark()
        return run.structure.filled(outputs), outputs

    def _enter(self, gradients: Gradients) -> Gradients:
        self.backward_begins = self._ledger.mark()
        arrived = [(g, s) for g, s in zip(gradients, self._strides, strict=True) if g is not None]
        self.gradient_bytes = sum(storages(gradient for gradient, _ in arrived).values())
        # Kernels copy a gradient that is laid out otherwise than the one that was tried.
        self.reordered_bytes = sum(g.nbytes for g, strides in arrived if g.stride() != strides)
        return [torch.zeros(())]

    def _leave(self, _: Gradients) -> Gradients:
        self.trial.recording = None
        self.backward_ends = self._ledger.mark()
        return [None, *(layout.ones() for layout in self.trial.gradients.values())]


def _bytes_of(tensor: Tensor) -> int:
    return tensor.nbytes if tensor.layout == torch.strided else 0


def _losses_of(result: Any) -> list[Tensor]:
    """Stand-ins for the scalars that a model returns, and for a loss of what those leave out."""
    outputs = [t for t in flatten(result, enters_objects=False)[1] if t.requires_grad]
    outputs = outputs or [t for t in flatten(result)[1] if t.requires_grad]
    scalars = [output for output in outputs if output.dim() == 0]
    losses = [loss_of(scalars)] if scalars else []
    if scalars and isinstance(result, Mapping) and "loss" in result:
        return losses
    covered = nodes_behind(scalars)
    others = [output for output in outputs if output.dim() and output.grad_fn not in covered]
    return [*losses, loss_of(others, like_cross_entropy=True)] if others else losses


class _Survey:
    def __init__(self, model: nn.Module) -> None:
        self.weights: list[Tensor] = [w for w in model.parameters() if w.requires_grad]
        self.guard = WeightGuard(model)
        self.ledger = Ledger()
        self.layers: list[_Layer] = []
        self._anchor = torch.zeros((), requires_grad=True)
        self._outputs = Outputs()
        self._kinds: dict[object, list[Trial]] = {}
        self._with_buffers = [(name, m) for name, m in model.named_modules() if m._buffers]
        # Blocks are tried outside the model's call, as they are recomputed. Within it, the hooks
        # of Transformers would collect each trial's attentions and router logits.
        self._outside = copy_context()

    def call(self, block: Block, call: Call) -> Any:
        called = self.ledger.mark()
        habits = Habits(block, self._outputs.links_to(call.tensors))
        with self.guard.paused():
            trial = self._outside.run(self._try, habits, call)
            self.layers.append(_Layer(trial, call, called, self.ledger))
            result, outputs = self.layers[-1].go_forward(call, self._anchor)
        self._outputs = Outputs(outputs)
        return result

    def _try(self, habits: Habits, call: Call) -> Trial:
        link_bytes = {p: self.layers[-1].trial.outputs[i][1] for p, i in habits.links.items()}
        versions = [
            (name, buffer, version_of(buffer))
            for prefix, module in self._with_buffers
            for name, buffer in module.named_buffers(prefix, recurse=False)
        ]
        trial = Trial(habits, call, link_bytes, self.weights, self.ledger, self.guard, self._kinds)
        for name, buffer, version in versions:
            if version_of(buffer) != version:  # a trial has copies of the block's own
                raise Error(
                    f'{habits.block} changes the buffer "{name}", and would again when recomputed; '
                    "make that buffer's module a part of the block"
                )
        return trial

    def go_backward(self, result: Any, inputs: Sequence[Tensor]) -> None:
        uses = Counter(index for layer in self.layers for index in layer.trial.used_weights)
        if losses := _losses_of(result):
            targets = [*self.weights, *inputs, self._anchor]
            found = torch.autograd.grad(losses, targets, allow_unused=True)
            uses.update(i for i in range(len(self.weights)) if found[i] is not None)
        self.end = self.ledger.mark()
        # Autograd holds a shared weight's gradient until its last term, and adds out of place.
        shared = [self.weights[index].nbytes for index, count in uses.items() if count > 1]
        self._shared_bytes = sum(shared) + max(shared, default=0)

    def chain(self, start: int) -> native.Chain:
        ledger, layers = self.ledger, self.layers
        blocks = [self._block(index) for index in range(len(layers))]
        copies = self._note_later_writes(blocks)
        beginnings = sorted(m for layer in layers if (m := layer.backward_begins) is not None)

        def peak_until_next_block(first: int) -> int:
            last = next((mark for mark in beginnings if mark > first), self.end)
            return ledger.peak(first, last) + self._shared_bytes + copies

        for index, (block, layer) in enumerate(zip(blocks, layers, strict=True)):
            earlier = layers[index - 1].returned if index else start
            block.lead_in_forward_peak = ledger.peak(earlier, layer.called) + copies
            link_bytes = blocks[index - 1].output if index else 0
            block.held_forward = max(ledger.level(layer.trial.began) - link_bytes, 0) + copies
            if layer.backward_begins is not None:
                held = max(ledger.level(layer.backward_begins) - layer.gradient_bytes, 0)
                block.held_backward = held + self._shared_bytes + copies
            if layer.backward_ends is not None:
                block.lead_in_backward_peak = peak_until_next_block(layer.backward_ends)
        return native.Chain(blocks, peak_until_next_block(layers[-1].returned))

    def _block(self, index: int) -> native.Block:
        ledger, layer = self.ledger, self.layers[index]
        trial, whole = layer.trial, layer.trial.whole
        block = native.Block(trial.habits.block.name, type(trial.habits.block.module).__name__)
        following = self.layers[index + 1 : index + 2]
        passed_on = dict(trial.outputs[i] for f in following for i in f.trial.habits.links.values())
        block.output = sum(passed_on.values())
        block.saved = sum(size for place, size in trial.saved.items() if place not in passed_on)
        block.saves_input = trial.saves_input
        block.saves_output = not passed_on.keys().isdisjoint(trial.saved)
        block.gradient = layer.gradient_bytes
        block.forward_seconds = min(trial.forward_seconds, layer.real.seconds)
        block.backward_seconds = trial.backward_seconds

        base = ledger.level(trial.base)
        runs = [(trial.base, whole.last)]
        if trial.cheap and (block.saved > trial.saved_product_bytes or block.saves_output):
            block.products = trial.product_bytes
            block.products_suffice = trial.products_suffice
            block.saved_products = min(trial.saved_product_bytes, block.saved)
            block.product_seconds = max(block.forward_seconds - trial.cheap_seconds, 0)
            runs.append((trial.cheap.first, trial.cheap.last))
        real_peak = ledger.peak(layer.real.first, layer.real.last) - ledger.level(trial.began)
        block.forward_peak = max(real_peak, *(ledger.peak(*marks) - base for marks in runs))
        other_layout = layer.reordered_bytes + max(layer.gradient_bytes - trial.seed_bytes, 0)
        # It was tried on no view, but a write to one has autograd copy the gradient twice.
        written = sum(layer.argument_bytes[position] for position in trial.habits.overwritten)
        block.backward_peak = ledger.peak(trial.turn, trial.end) - base + other_layout + 2 * written
        return block

    def _note_later_writes(self, blocks: Sequence[native.Block]) -> int:
        """An argument that later code overwrites must be copied. Returns the bytes so held."""
        held = 0
        for block, layer in zip(blocks, self.layers, strict=True):
            habits = layer.trial.habits
            for position, watch in enumerate(layer.watches):
                if watch.written() and position not in habits.overwritten:
                    habits.overwritten.add(position)
                    block.forward_peak += layer.argument_bytes[position]
                    held += 0 if position in habits.links else layer.argument_bytes[position]
        return held


@contextmanager
def _leaving_no_trace(model: nn.Module, devices: set[torch.device]) -> Iterator[_Pairs]:
    """Gives the model's buffers, with the copies that it uses meanwhile."""
    state = ModuleState(model)
    copies = [t if isinstance(t, nn.Parameter) else _copy_of(t)[1] for t in state.tensors]
    with (
        random_state_kept(devices),
        hooks_kept(model),
        state.in_force(copies),
        gradient_hooks_muted(model),
        ExitStack() as stack,
    ):
        # A gradient is freed at once, as it is when it is added to `grad`.
        for weight in model.parameters():
            if weight.requires_grad:
                hook = weight.register_hook(_without_memory)
                stack.callback(hook.remove)
        torch.clear_autocast_cache()
        stack.callback(torch.clear_autocast_cache)
        yield [pair for pair in zip(state.tensors, copies, strict=True) if pair[0] is not pair[1]]


def _any_written(pairs: _Pairs) -> bool:
    """Batch norm writes its statistics without a new version, so values are compared."""
    return any(
        version_of(copy) > 1
        or (
            copy.layout == torch.strided
            and not torch.equal(copy, before)
            and not torch.allclose(copy, before, rtol=0, atol=0, equal_nan=True)
        )
        for before, copy in pairs
    )


def _without_memory(gradient: Tensor | None) -> Tensor | None:
    if gradient is None or gradient.layout != torch.strided:
        return gradient
    return gradient.new_zeros(()).expand_as(gradient)


def _copy_of(tensor: Tensor) -> tuple[Tensor, Tensor]:
    """A leaf, and a copy of it that may be overwritten."""
    leaf = tensor.detach().requires_grad_(tensor.requires_grad)
    return leaf, duplicate(leaf)


def measure(model: nn.Module, call: Call, run: Callable[[Intercept, Call], Any]) -> Measurement:
    """`run` calls the model, with its blocks intercepted."""
    devices = [tensor.device for tensor in (*model.parameters(), *call.tensors)]
    pairs = [_copy_of(tensor) for tensor in call.tensors]
    cached = CachedWeights()
    cached_leaves = [t.detach().requires_grad_(t.requires_grad) for t in cached.tensors]
    leaves = [leaf for leaf, _ in pairs] + cached_leaves
    arguments = [copy for _, copy in pairs]
    survey = _Survey(model)
    with (
        _leaving_no_trace(model, set(devices)) as buffers,
        cached.in_force(cached_leaves),
        survey.ledger.open(devices[0] if devices else torch.device("cpu")),
    ):
        start, first_node = survey.ledger.mark(), next_node_number()
        with survey.guard:
            result = run(survey.call, Call(*call.structure.filled(arguments)))
        if not survey.layers:
            raise Error("the model called none of its blocks; name those that it calls in `blocks`")
        outputs = flatten(result)[1]
        nodes = nodes_behind(outputs, since=first_node)
        confine(nodes, survey.ledger)
        given = {*survey.guard.addresses, *map(address, cached_leaves)}
        given.update(address(copy) for _, copy in buffers)
        around = footprint_of(nodes, arguments, outputs, given)
        del nodes, outputs
        survey.go_backward(result, [leaf for leaf in leaves if leaf.requires_grad])
        del result
        for layer in survey.layers:
            layer.trial.recording = None
    buffer_bytes = sum(_bytes_of(buffer) + _ALLOCATION for buffer, _ in buffers)
    return Measurement(
        call.shapes,
        survey.chain(start),
        [layer.trial.habits for layer in survey.layers],
        [*(layer.trial.footprint for layer in survey.layers), around],
        can_be_undone=not _any_written(pairs) and not wrappers_in(model),
        changing_bytes=buffer_bytes if _any_written(buffers) else 0,
    )
