"""Puts a model under a budget, by standing in for its `forward` and that of its blocks."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any, TypeVar

import torch
from torch import nn

from ._blocks import blocks_of
from ._cached_weights import CachedWeights
from ._compiler import REFUSAL, is_compiled, refuse_compiling
from ._errors import Error
from ._measure import measure
from ._pass import Pass
from ._plans import Plan, Planned, Plans
from ._probation import OutOfBounds, Probation
from ._recording import Block, Call, Intercept
from ._settings import Paths, settings_text
from ._shapes import arrangement_of, describe, outline
from ._state import autocast_now, kernels_now
from ._wrappers import silenced, wrappers_in
from .lib import native

Model = TypeVar("Model", bound=nn.Module)


class Measured(BaseException):
    """Ends a call that was made only to learn its peak with nothing recomputed."""

    def __init__(self, plain_peak: int) -> None:
        self.plain_peak = plain_peak


_running: ContextVar[tuple["Fitted", Intercept] | None] = ContextVar("running", default=None)
only_measuring: ContextVar["Fitted | None"] = ContextVar("only_measuring", default=None)
_T = TypeVar("_T")


@contextmanager
def holding(variable: ContextVar[_T], value: _T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


class _Forward:
    """An object and no closure, so that a copy or a pickle of the model refers to its own parts."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.earlier: Callable[..., Any] | None = vars(module).get("forward")

    def own(self, *args: Any, **kwargs: Any) -> Any:
        if self.earlier:
            return self.earlier(*args, **kwargs)
        return type(self.module).forward(self.module, *args, **kwargs)

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        """Libraries read the signature."""
        return self.earlier or type(self.module).forward.__get__(self.module)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.__wrapped__)

    def attach(self) -> None:
        vars(self.module)["forward"] = self

    def detach(self) -> None:
        if vars(self.module).get("forward") is not self:
            return
        del vars(self.module)["forward"]
        if self.earlier:
            vars(self.module)["forward"] = self.earlier


class _BlockForward(_Forward):
    def __init__(self, owner: "Fitted", name: str, module: nn.Module) -> None:
        super().__init__(module)
        self.owner, self.block = owner, Block(name, module, self.own)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        running = _running.get() if torch.is_grad_enabled() else None
        if running is None or running[0] is not self.owner:
            return self.own(*args, **kwargs)
        refuse_compiling()
        with holding(_running, None):
            return running[1](self.block, Call(args, kwargs))


class Fitted(_Forward):
    def __init__(self, model: nn.Module, blocks: Mapping[str, nn.Module], settings: str) -> None:
        super().__init__(model)
        self.settings = settings
        self.blocks = [_BlockForward(self, name, block) for name, block in blocks.items()]
        self._plans: dict[object, Plans] = {}
        self._pool: native.TensorPool | None = None
        self._is_attached = False

    def __getstate__(self) -> dict[str, Any]:
        state = {key: value for key, value in vars(self).items() if key != "planner"}
        return state | {"_plans": {}, "_pool": None}

    @cached_property
    def planner(self) -> native.Planner:
        return native.Planner(self.settings)

    def attach(self) -> None:
        super().attach()
        for block in self.blocks:
            block.attach()
        self._is_attached = True

    def detach(self) -> None:
        """If other code has wrapped this since, it stays there, and passes calls on."""
        super().detach()
        for block in self.blocks:
            block.detach()
        self._is_attached, self._pool = False, None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._is_attached or not torch.is_grad_enabled():
            return self.own(*args, **kwargs)
        refuse_compiling()
        call = Call(args, kwargs)
        plans = self._plans_for(call)
        if only_measuring.get() is self:
            self._measure(plans, call)
            raise Measured(plans.measurements[call.shapes].chain.plain_peak)

        if call.shapes not in plans.measurements and (planned := plans.derived(call.shapes)):
            if call.shapes in planned.proven:
                return self._go_forward(planned, call)
            with suppress(OutOfBounds):
                return self._go_on_probation(planned, call)
        self._measure(plans, call)
        return self._go_forward(plans.exact(call.shapes), call)

    def plan_for(self, call: Call) -> Plan:
        plans = self._plans_for(call)
        self._measure(plans, call)
        return plans.exact(call.shapes).plan

    def _plans_for(self, call: Call) -> Plans:
        if self._pool is None and all(w.is_cpu for w in (*self.module.parameters(), *call.tensors)):
            self._pool = native.TensorPool(self.planner.budget)
        key = self._key(call)
        if key not in self._plans:
            self._plans[key] = Plans(self.planner)
        return self._plans[key]

    def _measure(self, plans: Plans, call: Call) -> None:
        if call.shapes in plans.measurements:
            return
        _require_measurable(self.module)
        with silenced(*wrappers_in(self.module)):
            plans.add(measure(self.module, call, self._run))
        native.trim_heap()

    def _go_forward(self, planned: Planned, call: Call, forward: Intercept = Block.run) -> Any:
        vars(self.module)["plan"] = planned.plan
        this_pass = Pass(planned.measurement.habits, planned.blocks)
        result = self._run(partial(this_pass.call, forward=forward), call)
        this_pass.finish_forward()
        return result

    def _go_on_probation(self, planned: Planned, call: Call) -> Any:
        probation = Probation(self.module, call, planned.measurement)
        try:
            result = self._go_forward(planned, call, probation.forward)
            probation.finish(result)
        except (OutOfBounds, Error):  # an error that measuring does not cure will come again
            probation.undo()
            raise OutOfBounds from None
        planned.proven.add(call.shapes)
        return result

    def _run(self, intercept: Intercept, call: Call) -> Any:
        with holding(_running, (self, intercept)):
            return self.own(*call.args, **call.kwargs)

    def _key(self, call: Call) -> object:
        """All that the memory of a pass may depend on, but for the shapes of its inputs."""
        modules = list(self.module.modules())  # to walk a deep model takes milliseconds
        weights = tuple(
            outline(w) for m in modules for w in m._parameters.values() if w is not None
        )
        cached = CachedWeights()
        return (
            describe((call.args, call.kwargs)),
            tuple(map(arrangement_of, call.tensors)),  # one tensor may be passed twice
            weights,
            (cached.is_on, cached.names),
            kernels_now(),
            tuple((id(m), m.training, _checkpoints(m), is_compiled(m)) for m in modules),
            autocast_now({tensor.device for tensor in call.tensors}),
            torch.is_autocast_cache_enabled(),
            torch.get_num_threads(),
        )


def _checkpoints(module: nn.Module) -> bool:
    own = vars(module)
    return own.get("gradient_checkpointing") is True or own.get("grad_checkpointing") is True


def _require_measurable(model: nn.Module) -> None:
    for name, module in model.named_modules():
        where = f'"{name}"' if name else "the model"
        if _checkpoints(module):
            raise Error(f"{where} has its own checkpointing on; turn that off")
        if is_compiled(module):
            raise Error(f"{where} is compiled, but {REFUSAL}")
        if name and fitted_of(module):
            raise Error(f"{where} is fitted already; fit either it or the whole model")
        if any(map(nn.parameter.is_lazy, module.parameters(recurse=False))):
            raise Error(f"{where} is lazy; run the model once before fitting it")


def fitted_of(model: nn.Module) -> Fitted | None:
    forward = vars(model).get("forward")
    return forward if isinstance(forward, Fitted) else None


def fit(
    model: Model,
    sample: Any,
    budget: int | str,
    *,
    checkpointing: Mapping[str, object] | None = None,
    plugins: Paths = (),
    blocks: Iterable[nn.Module] | None = None,
) -> Model:
    """Makes `model` recompute just enough to go forward and backward within `budget`.

    The budget bounds the tensor bytes that those passes allocate, beyond the weights and their
    gradients. If it cannot be met, BudgetError gives the least that can, and nothing changes.

    `sample` is an input, a tuple of arguments, or a mapping of keyword arguments. `checkpointing`
    and `plugins` are the keys of a run file. Returns the same model; its latest plan is `plan`.
    """
    if hasattr(model, "plan") and not isinstance(model.plan, Plan):
        raise Error("the model has an attribute `plan` of its own; wrap it in another module")
    settings = settings_text(plugins, memory={"budget": budget}, checkpointing=checkpointing)
    if isinstance(sample, Mapping):
        call = Call((), dict(sample))
    else:
        call = Call(sample if isinstance(sample, tuple) else (sample,), {})
    _require_measurable(model)
    found = blocks_of(model, blocks)

    earlier = fitted_of(model)
    if earlier:
        earlier.detach()
    fitted = Fitted(model, found, settings)
    try:
        fitted.planner  # noqa: B018, since a wrong setting should not wait for the measuring
        fitted.attach()
        with torch.enable_grad():
            vars(model)["plan"] = fitted.plan_for(call)
    except BaseException:
        fitted.detach()
        if earlier:
            earlier.attach()
        raise
    return model


def unfit(model: Model) -> Model:
    """Undoes `fit`, of the model or of any part of it. Returns the same model."""
    for module in model.modules():
        forward = vars(module).get("forward")
        # Accelerate, for one, wraps the model's `forward`, but its blocks still lead to Snug's.
        fitted = forward.owner if isinstance(forward, _BlockForward) else forward
        if isinstance(fitted, Fitted) and fitted.module in model.modules():
            fitted.detach()
            vars(fitted.module).pop("plan", None)
    return model
