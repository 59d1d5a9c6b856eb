"""Puts a model under a budget, by standing in for its `forward` and that of its blocks."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import nn

from ._blocks import blocks_of
from ._errors import Error
from ._measure import Intercept, Measurement, measure
from ._pass import Pass
from ._recording import Block, Call
from ._settings import Paths, settings_text
from ._state import autocast_now
from ._structure import describe, outline
from ._wrappers import silenced, wrappers_in
from .lib import native

Model = TypeVar("Model", bound=nn.Module)


@dataclass(frozen=True, repr=False)
class Plan:
    """For one shape of input. It prints as a table of the blocks."""

    budget_bytes: int
    predicted_peak_bytes: int
    plain_peak_bytes: int  # with nothing recomputed
    extra_compute: float  # as a share of the plain forward and backward passes
    strategy: str
    _text: str

    def __repr__(self) -> str:
        return self._text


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
        running = _running.get()
        if running is None or running[0] is not self.owner or not torch.is_grad_enabled():
            return self.own(*args, **kwargs)
        with holding(_running, None):
            return running[1](self.block, Call(args, kwargs))


@dataclass
class _Planned:
    measurement: Measurement
    blocks: Sequence[native.BlockPlan] = field(default_factory=list)
    plan: Plan | None = None


class Fitted(_Forward):
    def __init__(self, model: nn.Module, blocks: Mapping[str, nn.Module], settings: str) -> None:
        super().__init__(model)
        self.settings = settings
        self.blocks = [_BlockForward(self, name, block) for name, block in blocks.items()]
        self._planned: dict[object, _Planned] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k != "planner"} | {"_planned": {}}

    @cached_property
    def planner(self) -> native.Planner:
        return native.Planner(self.settings)

    def attach(self) -> None:
        super().attach()
        for block in self.blocks:
            block.attach()

    def detach(self) -> None:
        super().detach()
        for block in self.blocks:
            block.detach()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not torch.is_grad_enabled():
            return self.own(*args, **kwargs)
        call = Call(args, kwargs)
        planned = self.plan_for(call)
        this_pass = Pass(planned.measurement.habits, planned.blocks)
        result = self._run(this_pass.call, call)
        this_pass.finish_forward()
        return result

    def plan_for(self, call: Call) -> _Planned:
        key = self._key(call)
        if key not in self._planned:
            _require_measurable(self.module)
            with silenced(*wrappers_in(self.module)):
                self._planned[key] = _Planned(measure(self.module, call, self._run))
        planned = self._planned[key]
        if only_measuring.get() is self:
            raise Measured(planned.measurement.chain.plain_peak)
        if planned.plan is None:
            found = self.planner.plan(planned.measurement.chain)
            summary = found.summary
            for warning in summary.warnings:
                warnings.warn(warning, stacklevel=3)
            planned.blocks = found.blocks
            planned.plan = Plan(
                summary.budget_bytes,
                summary.predicted_peak_bytes,
                summary.plain_peak_bytes,
                summary.extra_compute,
                summary.strategy,
                summary.text,
            )
        vars(self.module)["plan"] = planned.plan
        return planned

    def _run(self, intercept: Intercept, call: Call) -> Any:
        with holding(_running, (self, intercept)):
            return self.own(*call.args, **call.kwargs)

    def _key(self, call: Call) -> object:
        """All that the memory of a pass may depend on."""
        weights = tuple(map(outline, self.module.parameters()))
        return (
            describe((call.args, call.kwargs)),
            weights,
            tuple((id(m), m.training, _checkpoints(m)) for m in self.module.modules()),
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
            fitted.plan_for(call)
    except BaseException:
        fitted.detach()
        if earlier:
            earlier.attach()
        raise
    return model
