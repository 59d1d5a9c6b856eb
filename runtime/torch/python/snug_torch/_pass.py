"""One forward and backward pass under a plan.

Autograd builds the very graph of the plain model, so it sums gradients in the same order. Only what
the graph saves is dropped, and filled in again before each block's backward pass. So the
gradients are right if all that is filled in has the fingerprint of what was dropped.
"""

import weakref
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import torch
from torch import Tensor

from ._errors import Error
from ._fingerprint import Fingerprint, fingerprints
from ._graph import next_node_number, nodes_behind, workspaces_of
from ._links import Outputs, View, view_in
from ._products import NeedsInput, Products, Recorder, Reuser
from ._recording import Block, Call, Habits, Intercept, Recording, frozen
from ._storage import NOWHERE, address, saving, version_of
from ._structure import flatten
from .lib import native


class _Complete(BaseException):
    """The rest of a recomputation would save nothing more."""


class _Saved:
    """What autograd holds in the place of a tensor. These alone keep a pass alive."""

    def __init__(self, owner: "Pass", layer: int, tensor: Tensor) -> None:
        self._owner, self._layer = owner, layer
        self._shape = tensor.shape
        self.tensor: Tensor | None = None
        self.view: View | None = None
        self.fingerprint: Fingerprint | None = None  # a kernel's workspace has none
        self.is_spoiled = False  # by a write after it was saved
        self.fill(tensor)

    def fill(self, tensor: Tensor) -> None:
        self.tensor = tensor.detach() if tensor.grad_fn else tensor  # or the graph holds itself
        self._version = version_of(tensor)

    def drop(self) -> None:
        self._note_writes()
        self.tensor = None

    def awaits_recomputation(self) -> bool:
        return self.tensor is None and self.view is None and not self.is_spoiled

    def unpack(self) -> Tensor:
        self._owner.reach(self._layer)
        block = self._owner.habits[self._layer].block
        self._note_writes()
        if self.is_spoiled:
            raise Error(
                f"a tensor of shape {list(self._shape)} that {block} saved for its "
                "gradient has been modified by an inplace operation"
            )
        if self.tensor is None:
            raise Error(f"{block} lost its activations to an earlier error; run the model again")
        return self.tensor

    def _note_writes(self) -> None:
        self.is_spoiled |= self.tensor is not None and version_of(self.tensor) != self._version


class _Layer:
    """A call whose saved tensors the plan manages."""

    def __init__(self, habits: Habits, recording: Recording | None) -> None:
        self.habits, self.recording = habits, recording
        self.saved: list[tuple[weakref.ref[_Saved], torch.Size, torch.dtype]] = []
        self.products: Products | None = None
        self._links: dict[int, tuple[Tensor, int]] = {}
        self._outputs: dict[int, Fingerprint] = {}  # those that a recomputation passes on

    def hold(self, links: dict[int, Tensor]) -> None:
        self._links = {position: (link, version_of(link)) for position, link in links.items()}

    def links(self) -> dict[int, Tensor]:
        if any(version_of(link) != version for link, version in self._links.values()):
            raise Error(f"the input of {self.habits.block} was changed in place after the call")
        return {position: link for position, (link, _) in self._links.items()}

    def drop(
        self,
        dropped: Mapping[_Saved, Tensor],
        workspaces: Collection[object],
        outputs: Mapping[int, Tensor],
    ) -> None:
        """Keeps only the fingerprints, by which recomputations are checked."""
        checked = {saved: tensor for saved, tensor in dropped.items() if saved not in workspaces}
        found = iter(fingerprints([*checked.values(), *outputs.values()]))
        for saved in checked:
            saved.fingerprint = next(found)
        self._outputs = dict(zip(outputs, found, strict=True))
        for saved in dropped:
            saved.drop()

    def repeat(self, run: native.BlockRun, needs_outputs: bool) -> list[Tensor]:
        live = self.live() if run.keeps_saved else {}
        wanted = {turn: s for turn, s in live.items() if s.awaits_recomputation()}
        records = run.keeps_products and not run.from_products
        stops_early = not needs_outputs and not records
        found: dict[_Saved, Tensor] = {}
        turn = -1

        def pack(tensor: Tensor) -> None:
            nonlocal turn
            turn += 1
            if turn >= len(self.saved) or self.saved[turn][1:] != (tensor.shape, tensor.dtype):
                raise self._other_result()
            if turn in wanted:
                found[wanted[turn]] = tensor.detach()
                # If they differ, the rest decides: RReLU saves its noise before it draws that.
                if stops_early and len(found) == len(wanted) and self._refill(found):
                    raise _Complete

        outputs: list[Tensor] = []
        if wanted or not stops_early:
            with suppress(_Complete), saving(pack, self._unpack_within):
                outputs = self._go_forward(run)
                passed_on = outputs if needs_outputs else None
                if turn + 1 != len(self.saved) or not self._refill(found, passed_on):
                    raise self._other_result()
        self.settle(run, outputs)
        if not run.keeps_input:
            self.hold({})
        return outputs

    def _refill(
        self, found: Mapping[_Saved, Tensor], outputs: Sequence[Tensor] | None = None
    ) -> bool:
        """Fills in nothing, unless these and the outputs are what they were at first."""
        pairs = [(t, saved.fingerprint) for saved, t in found.items() if saved.fingerprint]
        if outputs is not None:
            if any(index >= len(outputs) for index in self._outputs):
                return False
            pairs += ((outputs[index], first) for index, first in self._outputs.items())
        if fingerprints([tensor for tensor, _ in pairs]) != [first for _, first in pairs]:
            return False
        for saved, tensor in found.items():
            saved.fill(tensor)
        return True

    def _go_forward(self, run: native.BlockRun) -> list[Tensor]:
        assert self.recording is not None
        links = self.links()
        blanks = self.recording.blank_links() if run.from_products and not links else {}
        watcher = (
            Reuser(self.products or Products(), run.keeps_products, blanks.values())
            if run.from_products
            else self.recorder_for(run)
        )
        with self.recording.again(self.recording.inputs(links or blanks)) as forward:
            try:
                with watcher:
                    return flatten(forward())[1]
            except NeedsInput:
                raise self._other_result() from None

    def recorder_for(self, run: native.BlockRun) -> AbstractContextManager[object]:
        self.products = Products() if run.keeps_products else None
        return Recorder(self.products, self.habits.products) if self.products else nullcontext()

    def settle(self, run: native.BlockRun, outputs: Sequence[Tensor]) -> None:
        if not run.keeps_products:
            self.products = None
        elif self.products:
            self.products.forget(outputs)  # later code may write over those

    def fill_views(self) -> None:
        links = self.links()
        found: dict[_Saved, Tensor] = {}
        for saved in self.live().values():
            if saved.view and not saved.is_spoiled:
                link = links.get(saved.view.position)
                if link is None or link.stride() != saved.view.link_strides:
                    raise self._other_result()
                found[saved] = saved.view.of(link)
        if found and not self._refill(found):
            raise Error(
                f"the input of {self.habits.block} is not what the block saved of it; it must not "
                "write over its input unless it did so when it was measured"
            )

    def live(self) -> dict[int, _Saved]:
        """By their turn."""
        return {turn: saved for turn, entry in enumerate(self.saved) if (saved := entry[0]())}

    def _other_result(self) -> Error:
        return Error(
            f"{self.habits.block} did other things when it was recomputed, so its gradients would "
            "be wrong; keep its hooks and all that it reads as they are until the backward pass, "
            "and keep its state in its arguments, buffers or attributes"
        )

    def _unpack_within(self, _: None) -> Tensor:
        raise Error(
            f"{self.habits.block} takes gradients inside its forward pass, or the loss uses a "
            "tensor that a hook kept from its recomputation"
        )


class Pass:
    def __init__(self, habits: Sequence[Habits], plans: Sequence[native.BlockPlan]) -> None:
        self.habits, self._plans = habits, plans
        self._layers: list[_Layer | None] = []
        self._outputs = Outputs()
        self._unreached = len(plans)  # by the backward pass
        repeats = (run for plan in plans for run in plan.before_backward)
        self._passing_on = {run.block for run in repeats if run.keeps_output}

    def call(self, block: Block, call: Call, forward: Intercept = Block.run) -> Any:
        index = len(self._layers)
        if index == len(self.habits) or self.habits[index].block is not block:
            raise self._other_order(f"called {block}")
        # There are more where a block returned its own input, which was then measured as held.
        links = self._outputs.links_to(call.tensors)
        if not links.items() >= self.habits[index].links.items():
            raise Error(f"{block} gets other tensors than when it was measured")
        if self._plans[index].plain:
            self._layers.append(None)
            result = forward(block, call)
        else:
            result = self._call_managed(index, call, forward)

        outputs = flatten(result)[1]
        self._outputs = Outputs(outputs)
        if self._plans[index].before_backward or self._layers[index]:
            self._reach_with_gradients(index, outputs)
        return result

    def finish_forward(self) -> None:
        if len(self._layers) < len(self.habits):
            raise self._other_order("returned")

    def reach(self, index: int) -> None:
        """Does what the plan puts before this block's backward pass."""
        if len(self._layers) < len(self.habits):
            raise Error(
                f"the model takes gradients through {self.habits[index].block} "
                "before it has called its last block"
            )
        while self._unreached > index:
            self._unreached -= 1
            for run in self._plans[self._unreached].before_backward:
                self._repeat(run)
            if layer := self._layers[self._unreached]:
                layer.fill_views()
                self._layers[self._unreached] = None

    def _reach_with_gradients(self, index: int, outputs: Sequence[Tensor]) -> None:
        """To wait for the first saved tensor that is needed would let other gradients pile up."""
        reach = weakref.WeakMethod(self.reach)

        def hook(_: Tensor) -> None:
            if method := reach():
                method(index)

        for output in outputs:
            if output.grad_fn:
                output.register_hook(hook)

    def _call_managed(self, index: int, call: Call, forward: Intercept) -> Any:
        habits, plan = self.habits[index], self._plans[index]
        repeats = plan.repeats + plan.repeats_from_products > 0
        layer = _Layer(habits, Recording(habits, call) if repeats else None)
        self._layers.append(layer)
        if plan.first.keeps_input:
            layer.hold({p: frozen(call.tensors[p], p in habits.overwritten) for p in habits.links})
        steady = {p: call.tensors[p].detach() for p in habits.links if p not in habits.overwritten}
        held = layer.recording.held_addresses() if layer.recording else {NOWHERE}

        def pack(tensor: Tensor) -> _Saved:
            saved = _Saved(self, index, tensor)
            layer.saved.append((weakref.ref(saved), tensor.shape, tensor.dtype))
            return saved

        first_node = next_node_number()
        with saving(pack, _Saved.unpack), layer.recorder_for(plan.first):
            result = forward(habits.block, call)
        outputs = flatten(result)[1]

        # The plan has room for all that a block saves until it returns.
        dropped: dict[_Saved, Tensor] = {}
        for saved in layer.live().values():
            if saved.tensor is not None and address(saved.tensor) not in held:
                saved.view = view_in(saved.tensor, steady)
                if saved.view or not plan.first.keeps_saved:
                    dropped[saved] = saved.tensor
        workspaces = set(workspaces_of(nodes_behind(outputs, since=first_node)))
        passed_on = self._links_from(index).values() if index in self._passing_on else ()
        layer.drop(dropped, workspaces, {i: t for i, t in enumerate(outputs) if i in passed_on})
        layer.settle(plan.first, outputs)
        return result

    def _links_from(self, index: int) -> Mapping[int, int]:
        return self.habits[index + 1].links if index + 1 < len(self.habits) else {}

    def _repeat(self, run: native.BlockRun) -> None:
        layer = self._layers[run.block]
        assert layer is not None
        following = self._layers[run.block + 1] if run.block + 1 < len(self._layers) else None
        links = following.habits.links if following and run.keeps_output else {}
        outputs = layer.repeat(run, needs_outputs=bool(links))
        if following and links:
            following.hold({position: outputs[index].detach() for position, index in links.items()})

    def _other_order(self, deed: str) -> Error:
        index = len(self._layers)
        expected = f"called {self.habits[index].block}" if index < len(self.habits) else "returned"
        return Error(
            f"the model {deed} where it {expected} when it was measured; the order of its blocks "
            "must be fixed, so turn off layer drop and the like"
        )
