"""Measures one call of a block by repeating it, which leaves no trace."""

import time
import weakref
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from statistics import median
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import Node, get_gradient_edge

from ._errors import Error
from ._fingerprint import fingerprints
from ._footprint import footprint_of
from ._graph import leaves_behind, next_node_number, nodes_behind, workspaces_of
from ._ledger import Ledger
from ._links import view_in
from ._products import NeedsInput, Products, Reuser
from ._recording import Call, Habits, Recording
from ._shapes import outline
from ._stand_ins import Layout, loss_of
from ._storage import address, saving, storages, version_of
from ._structure import flatten
from ._tracing import Tracer
from ._watching import WeightGuard

_TRIALS_OF_A_KIND = 3  # so that one disturbed time does not stand for all


class Run:
    """One forward run: what it saved, its time, and the marks around it.

    `inputs` are the addresses of what it is given, which may be blank.
    """

    def __init__(
        self,
        ledger: Ledger,
        forward: Callable[[], Any],
        keeps_saved: bool,
        inputs: Collection[int] = (),
    ) -> None:
        self.saved: list[Tensor] = []
        self.digest: list[object] = []  # the same for runs that do the same
        self.first = ledger.mark()
        first_node = next_node_number()

        def pack(tensor: Tensor) -> Tensor | Layout:
            self.digest.append((tensor.shape, tensor.dtype))
            if not keeps_saved:
                return Layout(tensor)
            self.saved.append(tensor.detach())
            return self.saved[-1]

        self.started = _clock()
        with saving(pack, _unpack):
            self.result = forward()
        self.seconds = _clock() - self.started
        self.structure, self.outputs = flatten(self.result)
        nodes = self.nodes = nodes_behind(self.outputs, since=first_node)
        confine(nodes, ledger)
        workspaces = set(map(id, workspaces_of(nodes)))
        found = fingerprints([*self.outputs, *self.saved])
        self.last = ledger.mark()
        self.digest += found[: len(self.outputs)]
        self._saved_values = [
            None if id(tensor) in workspaces or address(tensor) in inputs else fingerprint
            for tensor, fingerprint in zip(self.saved, found[len(self.outputs) :], strict=True)
        ]

    def repeats(self, other: "Run") -> bool:
        return (self.digest, self._saved_values) == (other.digest, other._saved_values)

    def release(self) -> None:
        self.saved, self.result, self.outputs, self.nodes = [], None, [], {}


def confine(nodes: Iterable[Node], ledger: Ledger) -> None:
    """The graphs of measuring have meaningless gradients, and a hook may keep a tensor of one."""

    def refuse_afterwards(_: object) -> None:
        if not ledger.is_open:
            raise Error(
                "the loss uses a tensor that a hook kept while the model was measured for a new "
                "input; drop what the hooks kept, and call the model again"
            )

    for node in nodes:
        node.register_prehook(refuse_afterwards)


def _unpack(saved: Tensor | Layout) -> Tensor:
    """A dropped tensor is needed only where a loss reads what a block set aside."""
    return saved if isinstance(saved, Tensor) else saved.ones().zero_()


def _clock() -> float:
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter()


class Trial:
    """Completes `habits`. Sizes of storages are by address, in the run that went backward.

    Most blocks of a deep model run the very same ops. `earlier` has the trials of each such kind,
    and after a few, the others take their results.
    """

    def __init__(
        self,
        habits: Habits,
        call: Call,
        link_bytes: Mapping[int, int],
        weights: Sequence[Tensor],
        ledger: Ledger,
        guard: WeightGuard,
        earlier: dict[object, list["Trial"]],
    ) -> None:
        self.habits, self._ledger = habits, ledger
        self._links = {position: call.tensors[position] for position in habits.links}
        self.product_bytes = self.saved_product_bytes = 0
        self.products_suffice = False  # only they read its links
        self.cheap: Run | None = None
        self.forward_seconds = self.cheap_seconds = self.backward_seconds = 0.0
        self._digest: list[object] = []  # what the real run must have

        with guard:
            products, kind, leaves = self._discover(call)
        self.recording: Recording | None = Recording(habits, call)
        alike = earlier.setdefault((kind, *link_bytes.items()), [])
        if len(alike) >= _TRIALS_OF_A_KIND:
            del products
            self._follow(alike)
            self.used_weights = [i for i, weight in enumerate(weights) if id(weight) in leaves]
            self.began = ledger.mark()
        else:
            if products.results:
                self._try_products(products)
            del products
            self.began = self.base = ledger.mark()
            self._go_forward_and_back(len(call.tensors), link_bytes, weights, guard.addresses)
            if self.cheap and not self.cheap.repeats(self.whole):
                self.cheap = None
            if self._digest == self.whole.digest:  # a watched op may take another path
                alike.append(self)
            self._digest = self.whole.digest
        self._links = {}

    def _follow(self, alike: Sequence["Trial"]) -> None:
        own = {name: vars(self)[name] for name in ("habits", "recording", "_digest")}
        vars(self).update(vars(alike[-1]) | own)
        self.cheap = self.cheap if all(trial.cheap for trial in alike) else None
        self.cheap_seconds = median(trial.cheap_seconds for trial in alike)
        self.forward_seconds = median(trial.forward_seconds for trial in alike)
        self.backward_seconds = median(trial.backward_seconds for trial in alike)

    def require_same(self, real: Run) -> None:
        if real.digest != self._digest:
            raise Error(
                f"{self.habits.block} gives another result when it is run again, so it cannot be "
                "recomputed; its state must lie in its arguments, buffers or attributes"
            )

    def _run(
        self,
        recording: Recording,
        inputs: Sequence[Tensor],
        mode: AbstractContextManager[object],
        keeps_saved: bool = True,
    ) -> Run:
        with recording.again(inputs) as forward:

            def in_mode() -> Any:
                with mode:
                    return forward()

            return Run(self._ledger, in_mode, keeps_saved, set(map(address, inputs)))

    def _discover(self, call: Call) -> tuple[Products, object, set[int]]:
        """Runs it on copies of everything, to see which it writes to.

        Also gives its kind, and the ids of the leaves that it has gradients for.
        """
        every = set(range(len(call.tensors)))
        cautious = Recording(replace(self.habits, overwritten=every, changes_state=True), call)
        inputs = cautious.inputs(self._links)
        versions = list(map(version_of, inputs))
        products = Products()
        tracer = Tracer(products)
        run = self._run(cautious, inputs, tracer, False)
        self._digest = run.digest
        products.forget(run.outputs)
        self.habits.products = frozenset(products.results)
        self.habits.overwritten = {p for p in every if version_of(inputs[p]) != versions[p]}
        self.habits.changes_state = cautious.changed_state(inputs)
        addresses = list(map(address, call.tensors))
        kind = (
            type(self.habits.block.module),
            (*self.habits.links.items(), self.habits.changes_state, self.habits.products),
            frozenset(self.habits.overwritten),
            tuple(tracer.ops),
            tuple(map(type, run.nodes)),
            tuple(map(outline, (*inputs, *run.outputs))),
            tuple(map(addresses.index, addresses)),
            tuple(t.storage_offset() for t in call.tensors if t.layout == torch.strided),
        )
        return products, kind, {id(leaf) for out in run.outputs for leaf in leaves_behind(out)}

    def _try_products(self, products: Products) -> None:
        assert self.recording is not None
        kept = storages(products.tensors())
        self.product_bytes = sum(kept.values())
        if self._links and not self.habits.overwritten & self._links.keys():
            with suppress(NeedsInput):
                blanks = self.recording.blank_links()
                reuser = Reuser(products, True, blanks.values())
                inputs = self.recording.inputs(blanks)
                reuser.require_values(self._run(self.recording, inputs, reuser, False).outputs)
                self.products_suffice = True
            del blanks, inputs

        first, started = self._ledger.mark(), _clock()
        links = self.recording.blank_links() if self.products_suffice else self._links
        alive = [weakref.ref(tensor.untyped_storage()) for tensor in products.tensors()]
        self.cheap = self._run(
            self.recording, self.recording.inputs(links), Reuser(products, False)
        )
        self.cheap.first = first
        # Its set-up counts twice, since to record the products costs about as much.
        self.cheap_seconds = self.cheap.seconds + 2 * (self.cheap.started - started)
        left = {storage.data_ptr() for each in alive if (storage := each())}
        self.saved_product_bytes = sum(
            kept.get(place, 0) for place in left & storages(self.cheap.saved).keys()
        )
        self.cheap.release()

    def _go_forward_and_back(
        self,
        arguments: int,
        link_bytes: Mapping[int, int],
        weights: Sequence[Tensor],
        weight_addresses: Collection[int],
    ) -> None:
        assert self.recording is not None
        inputs = self.recording.inputs(self._links)
        edges = {
            position: get_gradient_edge(tensor)  # before the block can write over it
            for position, tensor in enumerate(self.recording.computed_among(inputs))
            if tensor.requires_grad
        }
        run = self.whole = self._run(self.recording, inputs, nullcontext())
        self.forward_seconds = run.seconds
        self._sort_storages(run, self.recording.held_addresses(), link_bytes)
        given = {*weight_addresses, *map(address, inputs)}
        self.footprint = footprint_of(run.nodes, inputs[:arguments], run.outputs, given)

        outputs = [output for output in run.outputs if output.requires_grad]
        self.seed_bytes = sum(output.nbytes for output in outputs)
        loss = loss_of(outputs) if outputs else None
        run.release()
        del inputs, outputs

        self.turn = self._ledger.mark()
        started = _clock()
        found: Sequence[Tensor | None] = [None] * (len(edges) + len(weights))
        if loss is not None and found:
            targets = [*edges.values(), *map(get_gradient_edge, weights)]
            found = torch.autograd.grad(loss, targets, allow_unused=True)
        self.backward_seconds = _clock() - started
        self.end = self._ledger.mark()
        self.gradients = {
            position: Layout(gradient)
            for position, gradient in zip(edges, found, strict=False)
            if gradient is not None
        }
        self.used_weights = [i for i, each in enumerate(found[len(edges) :]) if each is not None]

    def _sort_storages(self, run: Run, held: set[int], link_bytes: Mapping[int, int]) -> None:
        steady = {p: link for p, link in self._links.items() if p not in self.habits.overwritten}
        sizes = storages([*run.saved, *run.outputs])
        sizes |= {address(link): link_bytes[position] for position, link in steady.items()}
        sizes |= dict.fromkeys(held, 0)
        saved = [tensor for tensor in run.saved if address(tensor) not in held]
        own = [address(tensor) for tensor in saved if not view_in(tensor, steady)]
        self.saves_input = len(own) < len(saved)
        self.saved = {place: sizes[place] for place in own}
        self.outputs = [(address(output), sizes[address(output)]) for output in run.outputs]
