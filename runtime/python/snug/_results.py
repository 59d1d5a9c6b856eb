"""What training and evaluating give."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self


@dataclass(frozen=True)
class StepResult:
    loss: float  # the mean; NaN if nothing was counted
    counted: int  # the targets that are not ignored; with none, nothing changed
    learning_rate: float
    gradient_norm: float | None  # where clipping or a schedule measures it


@dataclass(frozen=True)
class Evaluation:
    loss: float
    samples: int
    accuracy: float | None
    perplexity: float | None
    rmse: float | None
    r2: float | None


@dataclass(frozen=True)
class _Printed:
    """An object that the command prints. `figures` has all its keys, and the fields name some."""

    figures: dict[str, Any] = field(repr=False)

    @classmethod
    def _from(cls, figures: dict[str, Any], **others: Any) -> Self:
        named = {each.name: figures.get(each.name) for each in fields(cls)}
        return cls(**named | others | {"figures": figures})


@dataclass(frozen=True)
class Update(_Printed):
    step: int
    epoch: int
    loss: float | None
    lr: float
    seconds: float
    validation_loss: float | None  # if this update was followed by a validation


@dataclass(frozen=True)
class TuneResult(_Printed):
    out: Path
    steps: int
    loss: float | None
    validation_loss_before: float | None
    validation_loss: float | None
    validation_accuracy: float | None
    validation_rmse: float | None
    measured_peak_bytes: int
