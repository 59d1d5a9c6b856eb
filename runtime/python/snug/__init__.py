"""Trains neural networks inside a hard memory budget. The manual is docs/guide/python.md."""

from ._errors import BudgetError, Error, InputError
from ._plan import Plan
from ._results import Evaluation, StepResult, TuneResult, Update
from ._trainer import Trainer, estimate
from ._tune import tune
from ._weights import Weights
from .lib.native import __version__

__all__ = [
    "BudgetError",
    "Error",
    "Evaluation",
    "InputError",
    "Plan",
    "StepResult",
    "Trainer",
    "TuneResult",
    "Update",
    "Weights",
    "__version__",
    "estimate",
    "tune",
]
