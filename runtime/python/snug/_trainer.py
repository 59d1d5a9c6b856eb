"""The engine's trainer, in the caller's process."""

import logging
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError
from ._plan import Plan
from ._results import Evaluation, StepResult
from ._values import Array, FilePath, Size, TextRow, array_of, bytes_of, json_of, path_of, text_rows
from ._weights import Weights
from .lib import native

Run: TypeAlias = Mapping[str, Any] | FilePath
Batch: TypeAlias = Array | Iterable[TextRow]
_Result = TypeVar("_Result")


class Trainer:
    """A model and its optimizer. The budget bounds what they add to the process.

    `run` has the keys of a run file, or is the path of one. Calls release the GIL, and threads
    take turns. A call that is interrupted changes no weight.
    """

    def __init__(
        self, run: Run, budget: Size | None = None, *, read_data: bool | None = None
    ) -> None:
        self._native = native.Trainer(*_options(run, budget, read_data))
        self._weights = Weights(self._native)
        self._call(lambda: None)  # passes on the warnings of its making

    def step(self, inputs: Batch | None = None, targets: Array | None = None) -> StepResult:
        """One update: from arrays, from rows of text, or else from the run's own data."""
        return StepResult(*self._call(self._native.step, *_batch(inputs, targets)))

    def evaluate(self, inputs: Batch | None = None, targets: Array | None = None) -> Evaluation:
        """On any number of samples, or else on the run's validation data."""
        return Evaluation(*self._call(self._native.evaluate, *_batch(inputs, targets)))

    def predict(self, inputs: Array) -> NDArray[np.float32]:
        """The model's outputs; a classifier's are logits."""
        return self._call(self._native.predict, array_of(inputs, "the inputs"))

    def generate(
        self,
        prompt: str,
        *,
        tokens: int = 64,
        temperature: float = 0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        on_text: Callable[[str], object] = lambda text: None,
    ) -> str:
        """The text that follows a prompt. `on_text` gets it in pieces, and False stops it."""
        if not isinstance(prompt, str):
            raise InputError(f"the prompt must be a string, not a {type(prompt).__name__}")
        options = native.GenerateOptions(tokens, temperature, top_k, seed, top_p)
        return self._call(self._native.generate, prompt, options, on_text)

    def encode(self, text: str) -> list[int]:
        return self._call(self._native.encode, text)

    def decode(self, ids: Iterable[int]) -> str:
        return self._call(self._native.decode, [int(each) for each in ids])

    @property
    def weights(self) -> Weights:
        return self._weights

    @property
    def plan(self) -> Plan:
        return Plan(*self._native.plan())

    @property
    def budget(self) -> int:
        """In bytes. Setting it plans anew; after a BudgetError the old plan stays."""
        return self.plan.budget_bytes

    @budget.setter
    def budget(self, size: Size) -> None:
        self._call(self._native.set_budget, bytes_of(size))

    @property
    def steps(self) -> int:
        """The updates so far, with those of a loaded snapshot."""
        return self._native.steps()

    @property
    def finished(self) -> bool:
        """Whether it has done the run's `train.steps`, or its `train.epochs` of that data."""
        return self._native.finished()

    @property
    def next_batch(self) -> int:
        """The samples that the accumulation schedule asks of the next step."""
        return self._native.next_batch()

    def save(self, file: FilePath) -> None:
        """A snapshot, from which `load` goes on exactly."""
        self._call(self._native.save, path_of(file))

    def save_weights(self, file: FilePath) -> None:
        """The weights alone, as safetensors."""
        self._call(self._native.save_weights, path_of(file))

    def save_model(self, folder: FilePath) -> None:
        """A folder as the command's output has it, with any adapter merged in."""
        self._call(self._native.save_model, path_of(folder))

    def save_adapter(self, folder: FilePath) -> None:
        """A LoRA adapter alone, as PEFT loads it."""
        self._call(self._native.save_adapter, path_of(folder))

    def load(self, file: FilePath) -> None:
        """A snapshot or weights. Weights alone start the optimizer afresh."""
        self._call(self._native.load, path_of(file))

    def load_weights(self, file: FilePath) -> None:
        """The weights alone, even from a snapshot."""
        self._call(self._native.load_weights, path_of(file))

    def _call(self, method: Callable[..., _Result], *arguments: object) -> _Result:
        """Warnings wait until the engine is done, since a filter may turn them into errors."""
        result = method(*arguments)
        for line in self._native.take_log():
            if line.startswith("warning: "):
                warnings.warn(line.removeprefix("warning: "), stacklevel=3)
            else:
                logging.getLogger("snug").info(line)
        return result


def estimate(run: Run, budget: Size | None = None, *, read_data: bool | None = None) -> Plan:
    """The plan that a Trainer would have, without its memory."""
    return Plan(*native.estimate(*_options(run, budget, read_data)))


def _options(
    run: Run, budget: Size | None, read_data: bool | None
) -> tuple[str, FilePath, int | None, bool]:
    size = None if budget is None or budget == "auto" else bytes_of(budget)
    if not isinstance(run, Mapping):
        return "", path_of(run), size, read_data is not False
    if read_data is None:
        data = run.get("data")
        read_data = isinstance(data, Mapping) and "format" in data
    return json_of(run), "", size, read_data


def _batch(inputs: Batch | None, targets: Array | None) -> tuple[object, ...]:
    if inputs is None and targets is not None:
        raise InputError("there are targets, but no inputs")
    if inputs is None:
        return ()
    if targets is None:
        return (text_rows(inputs),)
    return array_of(inputs, "the inputs"), array_of(targets, "the targets")
