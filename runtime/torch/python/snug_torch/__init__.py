"""Trains a PyTorch model inside a memory budget, with the same gradients."""

from ._accumulator import Accumulator, Update
from ._errors import BudgetError, Error
from ._fit import Plan, fit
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
]
