class Error(RuntimeError):
    """A setting, a model or a call is wrong. The message names the cause."""


class BudgetError(Error):
    """Nothing fits. `minimum` is the least that does."""

    def __init__(self, message: str, minimum: int) -> None:
        super().__init__(message, minimum)
        self.minimum = minimum

    def __str__(self) -> str:
        return str(self.args[0])
