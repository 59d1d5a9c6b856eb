"""Trains a PyTorch model inside a memory budget, with the same gradients."""

from . import _requirements  # noqa: F401, since to import it is to check them
from ._accumulator import Accumulator, Update
from ._errors import BudgetError, Error
from ._fit import fit, unfit
from ._plans import Plan
from ._tools import Packing, Solution, pack, solve

__all__ = [
    "Accumulator",
    "BudgetError",
    "Error",
    "Packing",
    "Plan",
    "Solution",
    "Update",
    "fit",
    "pack",
    "solve",
    "unfit",
]
