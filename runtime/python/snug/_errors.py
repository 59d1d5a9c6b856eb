"""Snug's failures, by the command's exit statuses."""


class Error(Exception):
    """Any failure of Snug's."""

    __module__ = "snug"


class InputError(Error, ValueError):
    """A setting, a file or an argument is wrong."""

    __module__ = "snug"


class BudgetError(Error):
    """The run cannot fit. `minimum` is a budget that works, in bytes."""

    __module__ = "snug"

    def __init__(self, message: str, minimum: int = 0) -> None:
        super().__init__(message)
        self.minimum = minimum


def error_for(status: int, message: str, minimum: int) -> Error:
    bad_input, does_not_fit = 2, 3
    if status == does_not_fit:
        return BudgetError(message, minimum)
    return InputError(message) if status == bad_input else Error(message)
